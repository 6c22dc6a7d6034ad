"""Text generation and transcription, on one decoding loop."""
