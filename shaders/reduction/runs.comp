// One pass of combining, in place, each run of x whose keys are equal into the run's first element.
// An invocation takes one element of a line (see groups.glsl), and the keys have y's strides.
//
// A pass works within blocks of FAN_IN * spacing elements. Before it, the first element of a run
// and each multiple of `spacing` hold the run's total up to the next multiple. After it, the same
// is true for multiples of the block. No element that is written is read by another invocation.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int spacing;
#include "groups.glsl"
#include "combine.glsl"

layout(constant_id = 2) const int FAN_IN = 32;

OUTPUT(x, 0)
INPUT(keys, 1)

uint key_at(int along) { return keys_raw(line_start(y_strides) + along * y_strides.w).x; }
int index_of(int along) { return line_start(x_strides) + along * x_strides.w; }
Quad value_at(int along) { return widen(x_type, repeated(x_raw(index_of(along)))); }

void main() {
    join_team(1);
    int own = part * part_length + member;
    if (lines == 0 || own >= shape.w) return;
    uint key = key_at(own);
    int multiple = quotient(own, spacing), last_multiple = quotient(shape.w - 1, spacing);
    bool starts_block = own == multiple * spacing && multiple % FAN_IN == 0;
    if (!starts_block && key_at(own - 1) == key) return;

    Quad total = value_at(own);
    for (multiple++; multiple % FAN_IN != 0 && multiple <= last_multiple; multiple++) {
        if (key_at(multiple * spacing) != key) break;
        total = combine(x_type, total, value_at(multiple * spacing));
    }
    x_put(STRIDED, index_of(own), 0, 1, narrow(x_type, total));
}
