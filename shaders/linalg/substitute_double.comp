// substitute.glsl in float64.
#version 450
#extension GL_GOOGLE_include_directive : require

#define DOUBLE
#include "substitute.glsl"
