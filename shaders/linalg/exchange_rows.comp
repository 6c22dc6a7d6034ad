// See exchange_rows.glsl.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "exchange_rows.glsl"
