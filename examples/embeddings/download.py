"""Downloads the model and its tokenizer from Hugging Face, into the folder given."""

import sys

from huggingface_hub import hf_hub_download

for name in ("onnx/model.onnx", "tokenizer.json"):
    hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=sys.argv[1])
