// Greedy non-maximum suppression. A workgroup takes one list of candidates, in order of score.
//
// It goes through them a block at a time. Each invocation compares its candidate with the boxes kept
// so far and with the rest of the block, and one invocation then settles the block from those bits.
// A row of `kept` is the count followed by the indices, and carries the state between dispatches.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"
#include "basic_ops.glsl"

const int BLOCK = 256, WORDS = BLOCK / 32;

layout(local_size_x = BLOCK) in;

OUTPUT(kept, 0)   // [lists, 1 + limit]
INPUT(boxes, 1)   // [images, candidates, 4]
INPUT(scores, 2)  // [lists, candidates]
INPUT(order, 3)   // like scores: the candidates' indices, best first
INPUT(labels, 4)  // [images, candidates], optional: only equal labels suppress each other

// Invocations read here what another has written.
layout(binding = 0) coherent buffer Coherent { int kept_coherent[]; };

PARAMS {
    int candidates, lists_per_image, limit, first, end;
    float iou_threshold, score_threshold;
    uint has_score_threshold, is_centred;
};

shared vec4 block_boxes[BLOCK];
shared int block_labels[BLOCK], block_indices[BLOCK];
shared uint suppresses[WORDS][BLOCK], alive[WORDS];
shared int total;

int image_start;

// As its lowest and its highest corner.
vec4 box_at(int index) {
    vec4 box = decode(boxes_type, boxes_fetch(STRIDED, 4 * (image_start + index), 1, 4).low);
    if (is_centred != 0) return vec4(box.xy - 0.5 * box.zw, box.xy + 0.5 * box.zw);
    return vec4(min(box.xy, box.zw), max(box.xy, box.zw));
}

int label_at(int index) { return labels_type == ABSENT ? 0 : labels_load_int(image_start + index); }

float area(vec2 low, vec2 high) {
    precise vec2 sides = max(high - low, 0.0);
    precise float product = sides.x * sides.y;
    return product;
}

// A bit for each of the 32 staged boxes of a word that overlaps this box too much.
uint overlaps(vec4 box, int label, int word) {
    uint bits = 0;
    [[unroll]] for (int bit = 0; bit < 32; bit++) {
        vec4 other = block_boxes[32 * word + bit];
        float shared_area = area(max(box.xy, other.xy), min(box.zw, other.zw));
        precise float joint_area = area(box.xy, box.zw) + area(other.xy, other.zw) - shared_area;
        bool too_much = shared_area > 0.0
            && divide(vec4(shared_area), vec4(joint_area)).x > iou_threshold;
        if (too_much && label == block_labels[32 * word + bit]) bits |= 1u << bit;
    }
    return bits;
}

void stage(int index) {
    barrier();
    block_indices[LOCAL_INDEX] = index;
    block_boxes[LOCAL_INDEX] = box_at(index);
    block_labels[LOCAL_INDEX] = label_at(index);
    barrier();
}

void settle_block(int row, int count) {
    uint remaining[WORDS];
    [[unroll]] for (int word = 0; word < WORDS; word++) remaining[word] = alive[word];
    [[unroll]] for (int word = 0; word < WORDS; word++) {
        while (remaining[word] != 0 && count < limit) {
            int winner = 32 * word + findLSB(remaining[word]);
            remaining[word] &= remaining[word] - 1;
            [[unroll]] for (int i = word; i < WORDS; i++) remaining[i] &= ~suppresses[i][winner];
            kept_coherent[row + ++count] = block_indices[winner];
        }
    }
    kept_coherent[row] = total = count;
}

bool is_too_low(float score) { return has_score_threshold != 0 && score <= score_threshold; }

void main() {
    int list = GROUP_INDEX * candidates, row = kept_offset() + GROUP_INDEX * (1 + limit);
    image_start = quotient(GROUP_INDEX, lists_per_image) * candidates;
    if (LOCAL_INDEX == 0) kept_coherent[row] = total = first == 0 ? 0 : kept_coherent[row];
    for (int start = first; start < end; start += BLOCK) {
        memoryBarrierBuffer();
        barrier();
        int count = total;
        if (count == limit || is_too_low(scores_load(list + order_load_int(list + start)))) break;
        if (LOCAL_INDEX < WORDS) alive[LOCAL_INDEX] = 0;

        int index = order_load_int(list + min(start + LOCAL_INDEX, end - 1)), label = label_at(index);
        float score = scores_load(list + index);
        vec4 box = box_at(index);
        bool lives = start + LOCAL_INDEX < end && !is_too_low(score) && !is_nan(vec4(score)).x;
        for (int earlier = 0; earlier < count; earlier += BLOCK) {
            stage(kept_coherent[row + 1 + min(earlier + LOCAL_INDEX, count - 1)]);
            for (int word = 0; lives && word < WORDS && earlier + 32 * word < count; word++) {
                lives = overlaps(box, label, word) == 0;
            }
        }

        stage(index);
        if (lives) {
            atomicOr(alive[LOCAL_INDEX >> 5], 1u << (LOCAL_INDEX & 31));
            for (int word = LOCAL_INDEX >> 5; word < WORDS; word++) {
                suppresses[word][LOCAL_INDEX] = overlaps(box, label, word);
            }
        }
        barrier();
        if (LOCAL_INDEX == 0) settle_block(row, count);
    }
}
