"""The penalized multinomial logit on any design matrix."""
