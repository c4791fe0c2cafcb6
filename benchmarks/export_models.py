"""Exports the benchmark models to ONNX. Needs the `models` extra.

Speed does not depend on the values of the weights, so they are random, from a fixed seed.
Only minilm is downloaded, as its publisher's own export.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import nn
from torch.nn import functional
from torchvision.models import get_model


def double_conv(inputs, outputs):
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Three levels; one way up is a transposed convolution, the other a bilinear resize."""

    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([double_conv(3, 16), double_conv(16, 32), double_conv(32, 64)])
        self.enlarge = nn.ConvTranspose2d(64, 32, 2, stride=2)
        self.up = nn.ModuleList([double_conv(64, 32), double_conv(48, 16)])
        self.head = nn.Conv2d(16, 3, 1)

    def forward(self, image):
        full = self.down[0](image)
        half = self.down[1](functional.max_pool2d(full, 2))
        quarter = self.down[2](functional.max_pool2d(half, 2))
        half = self.up[0](torch.cat([self.enlarge(quarter), half], 1))
        enlarged = functional.interpolate(half, scale_factor=2.0, mode="bilinear")
        return self.head(self.up[1](torch.cat([enlarged, full], 1)))


class DistilBert(nn.Module):
    def __init__(self):
        super().__init__()
        config = transformers.DistilBertConfig(attn_implementation="eager")
        self.encoder = transformers.DistilBertModel(config)

    def forward(self, tokens):
        return self.encoder(input_ids=tokens).last_hidden_state


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    opset: int
    dynamo: bool = False
    """Which of PyTorch's two exporters is used."""
    sample_shape: tuple[int, ...] = (3, 224, 224)
    tokens: bool = False


def from_timm(name):
    return Recipe(partial(timm.create_model, name), 20)


def vision(name, opset, *, dynamo=False, **options):
    return Recipe(partial(get_model, name, **options), opset, dynamo)


RECIPES = {
    "resnet18": vision("resnet18", 18, dynamo=True),
    "resnet50": vision("resnet50", 17),
    "mobilenet_v2": vision("mobilenet_v2", 13),
    "efficientnet_b0": vision("efficientnet_b0", 18, dynamo=True),
    "unet": Recipe(UNet, 17, sample_shape=(3, 256, 256)),
    "vit_tiny": Recipe(partial(timm.create_model, "vit_tiny_patch16_224"), 20, dynamo=True),
    "densenet121": vision("densenet121", 17),
    "squeezenet1_1": vision("squeezenet1_1", 17),
    "googlenet": vision("googlenet", 17, aux_logits=False, init_weights=True),
    "regnet_y_400mf": vision("regnet_y_400mf", 17),
    "convnext_tiny": vision("convnext_tiny", 20),
    "distilbert": Recipe(DistilBert, 18, dynamo=True, sample_shape=(128,), tokens=True),
    "alexnet": vision("alexnet", 17),
    "vgg11": vision("vgg11", 17),
    "cspresnet50": from_timm("cspresnet50"),
    "edgenext_xx_small": from_timm("edgenext_xx_small"),
    "ghostnet_100": from_timm("ghostnet_100"),
    "hrnet_w18_small": from_timm("hrnet_w18_small"),
    "legacy_xception": from_timm("legacy_xception"),
    "mixer_s32_224": from_timm("mixer_s32_224"),
    "pvt_v2_b0": from_timm("pvt_v2_b0"),
}
SETS = {
    "main": [*list(RECIPES)[:6], "minilm"],
    "other": list(RECIPES)[6:12],
    "unseen": list(RECIPES)[12:],
}


def calibrate(model, batch):
    """Gives batch norms real statistics, without which activations vanish or explode."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        # Default biases leave many tensors equal, and the exporters would store them once.
        nn.init.normal_(norm.bias, std=0.1)
        norm.train()
    if norms:
        model(batch)
    model.eval()


@torch.no_grad()
def export(recipe, path, dynamic_batch):
    torch.manual_seed(0)
    model = recipe.build().eval()
    shape = (2, *recipe.sample_shape)
    batch = torch.randint(1000, shape) if recipe.tokens else torch.randn(shape)
    calibrate(model, batch)
    options = {}
    if dynamic_batch and recipe.dynamo:
        options["dynamic_shapes"] = ({0: "batch"},)
    elif dynamic_batch:
        options["dynamic_axes"] = {"input": {0: "batch"}, "output": {0: "batch"}}
    torch.onnx.export(
        model,
        (batch if dynamic_batch else batch[:1],),
        path,
        input_names=["input"],
        output_names=["output"],
        opset_version=recipe.opset,
        dynamo=recipe.dynamo,
        external_data=False,
        verbose=False,
        **options,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    choices = [*SETS, *RECIPES, "minilm"]
    parser.add_argument(
        "--only", nargs="+", choices=choices, default=["main"], help="sets or single models"
    )
    parser.add_argument("--dynamic-batch", action="store_true", help="leave the batch size open")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for choice in arguments.only:
        for name in SETS.get(choice, [choice]):
            path = arguments.directory / f"{name}.onnx"
            if name == "minilm":
                shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
            else:
                export(RECIPES[name], path, arguments.dynamic_batch)
            print(path, flush=True)


if __name__ == "__main__":
    main()
