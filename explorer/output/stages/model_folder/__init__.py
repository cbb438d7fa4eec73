"""Makes the output a folder that from_pretrained loads: weights, config and tokenizer."""
