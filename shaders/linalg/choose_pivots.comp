// See choose_pivots.glsl.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "choose_pivots.glsl"
