"""The data and the training steps of the tokenizer and the generators."""
