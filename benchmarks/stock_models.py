"""Run `diagnose` on public models. It needs `transformers`, and downloads their weights.

    python -m benchmarks.stock_models [t5 gpt2 whisper vit wav2vec2]

flan-t5-small overflows after `.half()`, and has to fail. The others are sound, and have to pass.
"""

import sys
from typing import Any

import torch
import transformers

import fpnotes as fp

MODELS = {
    "t5": ("google/flan-t5-small", "AutoModelForSeq2SeqLM"),
    "gpt2": ("openai-community/gpt2", "AutoModelForCausalLM"),
    "whisper": ("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq"),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
    "wav2vec2": ("facebook/wav2vec2-base-960h", "AutoModelForCTC"),
}
TEXT = "translate English to German: The house is wonderful, and the garden is full of flowers."


def inputs_for(name: str) -> dict[str, Any]:
    """The text is real. The sounds and the picture are noise."""
    if name == "vit":
        return {"pixel_values": torch.randn(1, 3, 224, 224).bfloat16(), "labels": torch.tensor([1])}
    labels = torch.tensor([[5, 9, 12, 7]])
    if name == "whisper":
        return {"input_features": torch.randn(1, 80, 3000).bfloat16(), "labels": labels}
    if name == "wav2vec2":
        return {"input_values": torch.randn(1, 16000).bfloat16(), "labels": labels}
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[name][0])
    tokens = tokenizer(TEXT, return_tensors="pt").input_ids
    return {"input_ids": tokens, "labels": tokens}


def is_judged_rightly(name: str) -> bool:
    torch.manual_seed(0)
    path, kind = MODELS[name]
    model, inputs = getattr(transformers, kind).from_pretrained(path), inputs_for(name)
    if name == "t5":
        report = fp.diagnose(model.half(), (), inputs)
        print(report, end="\n\n", flush=True)
        return not report.ok and report.findings[0].kind == "overflow"
    passes = []
    for training in False, True:
        report = fp.diagnose(model.bfloat16().train(training), (), inputs, backward=training)
        print("A training step" if training else "Forward", report, end="\n\n", flush=True)
        passes.append(report.ok)
    return all(passes)


if __name__ == "__main__":
    wrong = [name for name in sys.argv[1:] or MODELS if not is_judged_rightly(name)]
    sys.exit(f"judged wrongly: {', '.join(wrong)}" if wrong else 0)
