// Formulas of the common operations: arithmetic, comparisons, casts and activations.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "evaluate.glsl"
