"""Ranks sentences by how close their meaning is to the first, with Xenova/all-MiniLM-L6-v2."""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import clmlc

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I make my program run faster?",
    "The soup needs a little more salt.",
    "Profile the code and optimise its hot loops.",
    "She ran a faster marathon than last year.",
    "What can be done about slow software?",
]


def embed(session, tokenizer, sentences):
    """One unit vector for each sentence: the mean of its tokens' states."""
    encoded = tokenizer.encode_batch(sentences, padding=Padding())
    mask = np.array([each.attention_mask for each in encoded], np.int64)
    feeds = {
        "input_ids": np.array([each.ids for each in encoded], np.int64),
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }
    (states,) = session.run(None, feeds)
    sums = (states * mask[:, :, None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--device", help="part of an OpenCL platform's or device's name")
    arguments = parser.parse_args()
    if len(arguments.sentences) < 2:
        parser.error("give at least two sentences")

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    with clmlc.InferenceSession(model, device=arguments.device) as session:
        vectors = embed(session, tokenizer, arguments.sentences)

    query, *others = arguments.sentences
    print(query)
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], others, strict=True))[::-1]:
        print(f"{similarity:7.3f}  {sentence}")


if __name__ == "__main__":
    main()
