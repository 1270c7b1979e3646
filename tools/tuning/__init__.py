"""Fine-tuning the embedding network for telephone audio. Needs PyTorch, `onnx` and a GPU."""
