"""How a Whisper model is kept as GGUF, so that it is listed and checked like any other."""

ARCHITECTURE = "whisper"
QUANTISATIONS = ("F32", "F16", "Q8_0", "Q5_0", "Q4_0")  # whose file types ggml numbers the same
MEL_FILTERS = "mel_filters"
TOKENIZER, SUPPRESSED = "tokenizer.huggingface.json", "whisper.suppressed_tokens"
MULTILINGUAL_VOCABULARY = 51_865
# In the order that whisper.cpp reads them, each with its key in transformers' config.
SIZES = {
    "vocabulary": "vocab_size",
    "audio_context": "max_source_positions",
    "audio_width": "d_model",
    "audio_heads": "encoder_attention_heads",
    "audio_layers": "encoder_layers",
    "text_context": "max_target_positions",
    "text_width": "d_model",
    "text_heads": "decoder_attention_heads",
    "text_layers": "decoder_layers",
    "mel_bins": "num_mel_bins",
}
