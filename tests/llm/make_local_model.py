# /// script
# dependencies = ["gguf", "huggingface_hub", "numpy"]
# ///
"""Fetch SmolLM2-135M-Instruct (Hugging Face, Apache 2.0) and write it as a GGUF file for llama.cpp, without torch.

Usage: uv run tests/llm/make_local_model.py smol.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def bfloat16_tensors(path):
    content = path.read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    for name, tensor in json.loads(content[8:data_start]).items():
        if name != "__metadata__":
            start, end = tensor["data_offsets"]
            halves = np.frombuffer(content[data_start + start : data_start + end], np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])


def convert(folder, target):
    model, tokenizer, chat = (json.loads((folder / name).read_text()) for name in FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(model["max_position_embeddings"])
    writer.add_embedding_length(model["hidden_size"])
    writer.add_block_count(model["num_hidden_layers"])
    writer.add_feed_forward_length(model["intermediate_size"])
    writer.add_head_count(model["num_attention_heads"])
    writer.add_head_count_kv(model["num_key_value_heads"])
    writer.add_rope_freq_base(model["rope_theta"])
    writer.add_layer_norm_rms_eps(model["rms_norm_eps"])

    vocabulary, added = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(model["bos_token_id"])
    writer.add_eos_token_id(model["eos_token_id"])
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model["num_hidden_layers"])
    half_head = model["hidden_size"] // model["num_attention_heads"] // 2
    for name, tensor in bfloat16_tensors(folder / "model.safetensors"):
        if "q_proj" in name or "k_proj" in name:  # llama.cpp wants the rows of each rotary pair side by side
            tensor = tensor.reshape(-1, 2, half_head, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        stored = tensor.astype(np.float16) if tensor.ndim == 2 else tensor
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=FILES)), sys.argv[1])
