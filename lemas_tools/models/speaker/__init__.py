"""The speaker encoders: ECAPA-TDNN, x-vector models and Resemblyzer."""
