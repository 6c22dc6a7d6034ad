// Evaluates a chain of elementwise operations that arrives in specialization constants.
//
// The driver unrolls the loop and keeps one branch of each step, so a fused chain costs what
// hand-written code would, and needs no compiler at run time. Before including this, define
// `Quad execute(uint op, uint type, uint source_type, Quad a, Quad b, Quad c)`, and a parameter
// `uvec2 scalars[12]`.

// Registers hold widened values: the tensor operands, then the scalars, then each step's result.
const uint FIRST_SCALAR = 8, FIRST_RESULT = 20, MAX_STEPS = 24;
Quad registers[FIRST_RESULT + MAX_STEPS];

layout(constant_id = 99) const uint STEPS = 0;

// A step's bits, from the lowest: 7 of operation, 7 of type, 6 for each of three registers. A
// cast has its source type in place of the last two.
#define STEP(n) layout(constant_id = 100 + n) const uint STEP##n = 0;
STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8) STEP(9) STEP(10) STEP(11)
STEP(12) STEP(13) STEP(14) STEP(15) STEP(16) STEP(17) STEP(18) STEP(19) STEP(20) STEP(21) STEP(22)
STEP(23)

// The last step's result, or register 0 if there are no steps.
Quad evaluate() {
    uint steps[MAX_STEPS] = uint[](
        STEP0, STEP1, STEP2, STEP3, STEP4, STEP5, STEP6, STEP7, STEP8, STEP9, STEP10, STEP11,
        STEP12, STEP13, STEP14, STEP15, STEP16, STEP17, STEP18, STEP19, STEP20, STEP21, STEP22,
        STEP23);
    [[unroll]] for (uint i = 0; i < FIRST_RESULT - FIRST_SCALAR; i++) {
        registers[FIRST_SCALAR + i] = repeated(scalars[i]);
    }
    Quad result = registers[0];
    [[unroll]] for (uint i = 0; i < STEPS; i++) {
        uint step = steps[i], op = step & 127u;
        uvec3 operands = uvec3(step) >> uvec3(14, 20, 26) & 63u;
        if (op == CAST) operands = operands.xxx;
        result = execute(op, step >> 7 & 127u, step >> 20, registers[operands.x],
                         registers[operands.y], registers[operands.z]);
        registers[FIRST_RESULT + i] = result;
    }
    return result;
}
