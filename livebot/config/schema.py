"""The config's JSON Schema, for editors: `python -m livebot.config.schema > config/schema.json`."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from livebot.config.model import Config


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_Untitled)
    schema["required"].remove("state_dir")  # its default is made from the name
    return {"$schema": _Untitled.schema_dialect, **schema}


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=2))
