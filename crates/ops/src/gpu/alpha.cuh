// One colour channel of an RGBA pixel, as in alpha.rs.
#pragma once
#include "common.cuh"

INLINE u32 premultiplied(u32 level, u32 alpha) { return (level * alpha + 127) / 255; }

INLINE u32 unpremultiplied(u32 level, u32 alpha) { return alpha ? min(level * 255 / alpha, 255u) : level; }
