"""Shape rules of the LSTM and RNN families."""
