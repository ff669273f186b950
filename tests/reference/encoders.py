"""Records what `transformers` and `timm` make of a few inputs, for the test that holds hvo's encoders to them.

Usage: encoders.py OUT. Every architecture has real weights but CLIP and Llama 3, which get small random ones in the
real layout. CLIP's are in both of PyTorch's own file formats.
"""

import json
import sys
from pathlib import Path

import timm
import torch
import transformers as hf
from huggingface_hub import hf_hub_download

TEXTS = ["Whisk the eggs.", "Sauté 2½ cups of mushrooms until they're golden, then drain them on paper."]
TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
OTHER = ([0.4, 0.5, 0.6], [0.2, 0.3, 0.25])


def download(name, *files):
    for file in ("model.safetensors", *files):
        hf_hub_download(name, file)
    return Path(hf_hub_download(name, "config.json")).parent


def text_case(name, folder, encoder, tokenizer):
    # hvo leaves out the start token's state.
    states = [encoder(torch.tensor([tokenizer(text).input_ids])).last_hidden_state[0, 1:] for text in TEXTS]
    return {"name": name, "folder": str(folder), "texts": TEXTS, "expected": torch.cat(states).flatten().tolist()}


def decoder_case(name, folder, model, tokenizer):
    read, written = tokenizer(TEXTS[0]).input_ids, tokenizer(TEXTS[1], add_special_tokens=False).input_ids
    states = model(torch.tensor([read]), decoder_input_ids=torch.tensor([written])).last_hidden_state
    return {"name": f"{name}, decoder", "folder": str(folder), "decoded": TEXTS, "expected": states.flatten().tolist()}


def picture_case(name, folder, readout, side, normalization, encode):
    rgb = torch.randint(256, (2, side, side, 3))
    mean, std = (torch.tensor(values) for values in normalization)
    expected = encode(((rgb / 255 - mean) / std).permute(0, 3, 1, 2)).flatten().tolist()
    return {"name": name, "folder": str(folder), readout: rgb.flatten().tolist(), "expected": expected}


def text_cases():
    for name, file in [
        ("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json"),
        ("google/bert_uncased_L-2_H-128_A-2", "vocab.txt"),
        ("google-bert/bert-base-uncased", "tokenizer.json"),
        ("FacebookAI/roberta-base", "tokenizer.json"),
        ("facebook/bart-base", "tokenizer.json"),
    ]:
        folder, model = download(name, file), hf.AutoModel.from_pretrained(name)
        encoder = model.encoder if "bart" in name else model
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        yield text_case(name, folder, encoder, tokenizer)
        if "bart" in name:
            yield decoder_case(name, folder, model, tokenizer)


def likelihood_case(name, folder, model, tokenizer):
    texts = [f"Steps:\n- {first}\n- {second}" for first in TEXTS for second in TEXTS]
    each = [torch.tensor([tokenizer(text).input_ids]) for text in texts]
    expected = [-model(tokens, labels=tokens).loss.item() * (tokens.numel() - 1) for tokens in each]
    # Each is a sum of up to 70 log-probabilities.
    return {"name": name, "folder": str(folder), "likelihoods": texts, "expected": expected, "tolerance": 1e-3}


def language_model_cases(out):
    name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    folder, tokenizer = download(name, "tokenizer.json"), hf.AutoTokenizer.from_pretrained(name)
    yield likelihood_case(name, folder, hf.LlamaForCausalLM.from_pretrained(name, dtype=torch.float32), tokenizer)

    rope = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 64}
    rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    shape = {**TOWER, "num_key_value_heads": 2, "head_dim": 16, "attention_bias": True, "vocab_size": len(tokenizer)}
    llama = hf.LlamaForCausalLM(hf.LlamaConfig(**shape, rope_parameters=rope)).eval()
    for parameter in llama.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    llama.save_pretrained(out / "llama")
    tokenizer.save_pretrained(out / "llama")
    yield likelihood_case("Llama 3, random weights", out / "llama", llama, tokenizer)


def picture_cases(out):
    def grid(feature_map):
        return torch.nn.functional.adaptive_avg_pool2d(feature_map, 4)

    name = "timm/resnet18.a1_in1k"
    folder, small = download(name), timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
    yield picture_case(name, folder, "embedding", 224, IMAGENET, small)
    yield picture_case(
        f"{name}, stage 3", folder, "grid", 256, IMAGENET, lambda x: grid(small.forward_intermediates(x)[1][3])
    )

    name = "microsoft/resnet-50"
    folder = download(name, "preprocessor_config.json")
    large = hf.ResNetModel.from_pretrained(folder)
    yield picture_case(name, folder, "embedding", 224, IMAGENET, lambda x: large(x).pooler_output)
    yield picture_case(
        f"{name}, stage 3",
        folder,
        "grid",
        256,
        IMAGENET,
        lambda x: grid(large(x, output_hidden_states=True).hidden_states[3]),
    )

    name, halves = "google/siglip-base-patch16-224", ([0.5] * 3, [0.5] * 3)
    folder, siglip = download(name, "preprocessor_config.json"), hf.SiglipVisionModel.from_pretrained(name)
    yield picture_case(name, folder, "embedding", 224, halves, lambda x: siglip(x).pooler_output)
    patches = picture_case(f"{name}, patches", folder, "patches", 224, halves, lambda x: siglip(x).last_hidden_state)
    # Rounding alone exceeds the usual tolerance: `transformers` differs from its own float64 result by 6e-4 here.
    yield patches | {"tolerance": 1e-3}

    tower = {**TOWER, "image_size": 64, "patch_size": 16}
    clip = hf.CLIPModel(hf.CLIPConfig(text_config=TOWER, vision_config=tower, projection_dim=24)).eval()
    # A fresh model has zero biases and unit norms, behind which a misplaced tensor could hide.
    for parameter in clip.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    vision = clip.vision_model
    for form, readout, encode in [
        ("zip", "embedding", lambda x: clip.visual_projection(vision(x).pooler_output)),
        ("legacy", "patches", lambda x: vision.post_layernorm(vision(x).last_hidden_state[:, 1:])),
    ]:
        folder = out / f"clip-{form}"
        clip.config.save_pretrained(folder)
        torch.save(clip.state_dict(), folder / "pytorch_model.bin", _use_new_zipfile_serialization=form == "zip")
        (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": OTHER[0], "image_std": OTHER[1]}))
        yield picture_case(f"CLIP, random weights, {form} file, {readout}", folder, readout, 64, OTHER, encode)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    hf.logging.set_verbosity_error()
    out = Path(sys.argv[1]).resolve()
    out.mkdir(parents=True, exist_ok=True)
    cases = [{"tolerance": 1e-4} | case for case in (*text_cases(), *language_model_cases(out), *picture_cases(out))]
    (out / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main()
