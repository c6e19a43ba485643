"""The work of `score` and `segment`, which run pretrained models. Nothing here imports TensorFlow.

Only `networks/` imports PyTorch, and only workers import that.
"""
