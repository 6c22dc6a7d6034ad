// Formulas that compute with float64, or convert to or from it.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTENDED
#include "evaluate.glsl"
