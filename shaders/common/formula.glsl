// Evaluates a chain of elementwise operations that arrives in specialization constants.
//
// The driver keeps one branch of each step, so a fused chain costs what hand-written code would,
// and needs no compiler at run time. Before including this, define
// `Quad execute(uint op, uint type, uint source_type, Quad a, Quad b, Quad c)`, and a parameter
// `uvec2 scalars[12]`.
//
// Only constant expressions may index `registers`, or some compilers put them all in memory. So
// every step is written out. To spare the driver their inlining, tailoring.py cuts the calls of
// `do_stepN` that a pipeline does not need, and the cases that no step has of each switch on `op` or
// `op_kind`. So those names are only for a step's own operation, and the high bits of its type.

// Registers hold widened values: the tensor operands, then the scalars, then each step's result.
const uint FIRST_SCALAR = 8, FIRST_RESULT = 20, MAX_STEPS = 24;
Quad registers[FIRST_RESULT + MAX_STEPS];

layout(constant_id = 99) const uint STEPS = 0;

#define EACH_OF_12(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11)
#define EACH_OF_24(F) \
    EACH_OF_12(F) F(12) F(13) F(14) F(15) F(16) F(17) F(18) F(19) F(20) F(21) F(22) F(23)

// A step's bits, from the lowest: 7 of operation, 7 of type, 6 for each of three registers. A
// cast has its source type in place of the last two.
#define OPERAND(step, shift) registers[step >> ((step & 127u) == CAST ? 14 : shift) & 63u]
#define DECLARE_STEP(n)                                                                         \
    layout(constant_id = 100 + n) const uint STEP##n = 0;                                       \
    void do_step##n() {                                                                         \
        registers[FIRST_RESULT + n] = execute(                                                  \
            STEP##n & 127u, STEP##n >> 7 & 127u, STEP##n >> 20,                                 \
            registers[STEP##n >> 14 & 63u], OPERAND(STEP##n, 20), OPERAND(STEP##n, 26));        \
    }

EACH_OF_24(DECLARE_STEP)

#define LOAD_SCALAR(n) registers[FIRST_SCALAR + n] = repeated(scalars[n]);

void run_steps(const uint first, const uint end) {
    #define RUN_STEP_BETWEEN(n) if (n >= first && n < end) do_step##n();
    EACH_OF_12(LOAD_SCALAR)
    EACH_OF_24(RUN_STEP_BETWEEN)
}

// The result of the steps from `first` up to `end`, for constants that hold several formulas.
#define EVALUATE_PART(first, end) \
    (run_steps(first, end), registers[end == first ? 0 : FIRST_RESULT + end - 1])

// The last step's result, or register 0 if there are no steps.
Quad evaluate() {
    if (STEPS > 0) { EACH_OF_12(LOAD_SCALAR) }
    #define RUN_STEP(n) do_step##n();
    EACH_OF_24(RUN_STEP)
    return registers[STEPS == 0 ? 0 : FIRST_RESULT + STEPS - 1];
}
