// What gathers and scatters share. They walk (see strided_iteration.glsl) over `values`, over their `indices`,
// and over the start of a `table`, from which an index leads along one more axis.
//
// A table that is larger than one binding is bound in stretches along that axis, one per dispatch.
#define WALKED 3
#define EXTRA_PARAMS int table_length; int table_stride; int first_bound; int bound_count;
#include "strided_iteration.glsl"
#include "indices.glsl"

// Whether stepping along the indexed axis keeps the table's vectors aligned.
layout(constant_id = 2) const bool KEEPS_ALIGNMENT = false;

// Four neighbours that share an index, as in a row of an embedding, move as one vector.
bool moves_vectors() { return KEEPS_ALIGNMENT && ACCESS(1) == REPEATED && ACCESS(2) == VECTOR; }

struct Targets {
    bvec4 bound;  // the lane exists, and its index lies in this dispatch's stretch
    ivec4 index;  // in the table
};

Targets find_targets(ivec4 resolved) {
    const ivec4 lane = ivec4(0, 1, 2, 3);
    ivec4 along = resolved - first_bound;
    bvec4 bound = both(lessThan(lane, ivec4(lanes)), lessThan(uvec4(along), uvec4(bound_count)));
    return Targets(bound, position(2) + lane * strides[0][2] + along * table_stride);
}

// Raw elements as another type: in a program, float16 and float32 stand in for each other.
Quad stored_as(uint target, uint source, Quad raw) {
    return target == source ? raw : narrow(target, widen(source, raw), lanes);
}
