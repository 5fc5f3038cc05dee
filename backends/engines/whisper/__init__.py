"""Speech recognition with whisper.cpp, on the same ggml as llama.cpp."""
