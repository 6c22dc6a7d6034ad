// Formulas that also need powers, logarithms, trigonometry, remainders or integer division.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTENDED
#include "evaluate.glsl"
