// An RGBA pixel, as in alpha.rs.

fn premultiplied(pixel: vec4u) -> vec4u { return vec4((pixel.rgb * pixel.a + 127) / 255, pixel.a); }

fn unpremultiplied(pixel: vec4u) -> vec4u {
  return select(vec4(min(pixel.rgb * 255 / max(pixel.a, 1), vec3(255)), pixel.a), pixel, pixel.a == 0);
}
