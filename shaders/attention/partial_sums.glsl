// A quad of one query's result over some of its keys, which can be merged with that over others.
struct Partial {
    vec4 sums;
    float highest, total;  // of the scores, and of the weights
};

Partial no_keys() { return Partial(vec4(0.0), -INFINITY, 0.0); }

// Sets `result` to the merger of `count` parts, each of which is the expression `part` of `i`.
#define MERGE(result, count, part)                                                              \
    result = no_keys();                                                                         \
    UNROLLED for (int i = 0; i < count; i++) result.highest = max(result.highest, (part).highest); \
    UNROLLED for (int i = 0; i < count; i++) {                                                \
        float factor = usable(weight_of((part).highest, shift_for(result.highest)));            \
        result.sums += (part).sums * factor;                                                    \
        result.total += (part).total * factor;                                                  \
    }

layout(constant_id = 22) const int VALUE_DEPTH = 64;
const int VALUE_QUADS = (VALUE_DEPTH + 3) / 4;

// In memory, each split of a query has its quads, and then one with its highest score and total.
int partial_start(int batch, int row, int split) {
    return ((batch * rows + row) * splits + split) * 4 * (VALUE_QUADS + 1);
}
