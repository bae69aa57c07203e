"""Model folders that hold only configuration, from which the real processor classes are built."""

import json

import pytest

QWEN = {"image_processor_type": "Qwen2VLImageProcessor", "merge_size": 2, "temporal_patch_size": 2}
QWEN2 = QWEN | {"patch_size": 14, "min_pixels": 3136, "max_pixels": 1003520}
CLIP = {"feature_extractor_type": "CLIPFeatureExtractor", "size": 224, "crop_size": 224, "do_center_crop": True}
TILES = {"size": {"longest_edge": 512}, "max_image_size": {"longest_edge": 128}}
MODELS = {
    "qwen3": {
        "preprocessor_config.json": QWEN
        | {"patch_size": 16, "size": {"shortest_edge": 256**2, "longest_edge": 4096**2}}
        | {"processor_class": "Qwen3VLProcessor", "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    },
    "qwen2": {"preprocessor_config.json": QWEN2 | {"processor_class": "Qwen2VLProcessor"}},
    "qwen2.5": {"preprocessor_config.json": QWEN2, "config.json": {"model_type": "qwen2_5_vl"}},
    "clip": {"preprocessor_config.json": CLIP, "config.json": {"vision_config": {"patch_size": 14}}},
    "llava": {
        "processor_config.json": {
            "image_processor": {"image_processor_type": "CLIPImageProcessor"},
            "processor_class": "LlavaProcessor",
            "patch_size": 14,
            "num_additional_image_tokens": 1,
            "vision_feature_select_strategy": "default",
        }
    },
    "siglip": {"preprocessor_config.json": {"image_processor_type": "SiglipImageProcessor"}},
    "tiles": {
        "preprocessor_config.json": TILES | {"image_processor_type": "Idefics3ImageProcessor"},
        "processor_config.json": {"image_seq_len": 64},
    },
    "smolvlm2": {"preprocessor_config.json": TILES | {"image_processor_type": "SmolVLMImageProcessor"}},
    "convnext": {"preprocessor_config.json": {"image_processor_type": "ConvNextImageProcessor", "size": 224}},
    "siglip2": {"preprocessor_config.json": {"image_processor_type": "Siglip2ImageProcessor"}},
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder with one model folder for each name in `MODELS`."""
    root = tmp_path_factory.mktemp("models")
    for name, files in MODELS.items():
        (root / name).mkdir()
        for file, content in files.items():
            (root / name / file).write_text(json.dumps(content))
    return root


@pytest.fixture
def calls(monkeypatch):
    """The size of every picture that any processor is run on."""
    from transformers.image_processing_utils import BaseImageProcessor

    sizes, call = [], BaseImageProcessor.__call__

    def counted(self, images, **options):
        sizes.extend(image.size for image in images)
        return call(self, images, **options)

    monkeypatch.setattr(BaseImageProcessor, "__call__", counted)
    return sizes
