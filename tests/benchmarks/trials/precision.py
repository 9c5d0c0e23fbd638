import torch

# Without instructions for it, bf16 is slower than fp32.
HAS_BF16 = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
