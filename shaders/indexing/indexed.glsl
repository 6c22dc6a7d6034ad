// What gathers and scatters share. They walk (see walk.glsl) over `values`, over their `indices`,
// and over the start of a table, from which an index leads along one more axis.
//
// A table that is larger than one binding is bound in stretches along that axis, one per dispatch.
#define EXTRA_PARAMS int table_length; int table_stride; int first_bound; int bound_count;
#include "walk.glsl"

// Whether stepping along the indexed axis keeps the table's vectors aligned.
layout(constant_id = 2) const bool KEEPS_ALIGNMENT = false;

INPUT(indices, 2)
OUTPUT(fault, 4)

// Four neighbours that share an index, as in a row of an embedding, move as one vector.
bool moves_vectors() { return KEEPS_ALIGNMENT && ACCESS(1) == VECTOR && ACCESS(2) == REPEATED; }

struct Targets {
    bvec4 bound;  // the index is valid, and in this dispatch's stretch
    ivec4 index;  // in the table, where bound
};

Targets find_targets(Quad raw, bool wraps) {
    ivec4 along;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        along[lane] = saturate_to_int(indices_type, uvec2(raw.low[lane], raw.high[lane]));
    }
    if (wraps) along += along >> 31 & table_length;
    bvec4 exists = lessThan(ivec4(0, 1, 2, 3), ivec4(lanes));
    bvec4 valid = lessThan(uvec4(along), uvec4(table_length));
    if (fault_type != ABSENT && any(both(exists, not(valid)))) fault_store_raw(0, uvec2(1));
    along -= first_bound;
    bvec4 bound = both(both(exists, valid), lessThan(uvec4(along), uvec4(bound_count)));
    ivec4 index = position(1) + strides[0][1] * ivec4(0, 1, 2, 3) + along * table_stride;
    return Targets(bound, index);
}
