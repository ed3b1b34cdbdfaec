"""The pages' files, named by their paths under `livebot/web`."""

import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import \{[^}]*\} from "(.+)";\n', re.MULTILINE)


def asset(name: str) -> str:
    return files("livebot.web").joinpath(name).read_text("utf-8")


def bundle(name: str) -> str:
    """A JavaScript module and all that it imports, as one module. Their top-level names must differ."""
    modules: dict[str, str] = {}

    def add(path: str) -> None:
        source = asset(path)
        for relative in _IMPORT.findall(source):
            add(posixpath.normpath(posixpath.join(posixpath.dirname(path), relative)))
        modules.setdefault(path, _IMPORT.sub("", source))

    add(name)
    return "\n".join(modules.values())
