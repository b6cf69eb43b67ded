"""The rule for each of NumPy's ufuncs and functions, by its name."""

from fpnotes.tensors.allowance.operations import Rule, rules_by_name

# Any other ufunc is a function of single elements. Any other function is taken apart by NumPy
# itself, or else is not seen.
RULES = rules_by_name(
    {
        Rule.MOVE: """
            maximum minimum fmax fmin absolute fabs negative positive sign signbit copysign
            conjugate isnan isinf isfinite isneginf isposinf frexp ldexp modf logical_and logical_or
            logical_not logical_xor clip where select choose nan_to_num amax amin max min nanmax
            nanmin sort partition unique take take_along_axis put put_along_axis putmask place
            compress extract copy copyto concatenate concat stack hstack vstack dstack column_stack
            block append insert delete pad repeat tile resize roll flip fliplr flipud rot90 reshape
            ravel squeeze expand_dims transpose permute_dims matrix_transpose swapaxes moveaxis
            rollaxis broadcast_to broadcast_arrays meshgrid atleast_1d atleast_2d atleast_3d split
            array_split hsplit vsplit dsplit unstack sliding_window_view tril triu diag diagflat
            diagonal fill_diagonal empty_like zeros_like ones_like full_like real imag""",
        Rule.DISCONTINUITY: """
            rint round around floor ceil trunc equal not_equal less less_equal greater greater_equal
            searchsorted digitize""",
        Rule.SELECTION: "argmax argmin nanargmax nanargmin argsort argpartition",
        Rule.ADDITION: "add subtract",
        Rule.MULTIPLICATION: "multiply square outer",
        Rule.DIVISION: "divide reciprocal",
        Rule.REMAINDER: "remainder fmod floor_divide divmod",
        Rule.EXPONENTIAL: "exp expm1 expit",
        Rule.EXP2: "exp2",
        Rule.LOG2: "log2",
        Rule.POWER: "power float_power",
        Rule.MATMUL: "matmul dot",
        Rule.CONTRACTION: "vecdot matvec vecmat vdot inner einsum tensordot convolve correlate",
        Rule.SUM: "trace bincount",
    }
)

# For a ufunc's `reduce`, `accumulate`, `reduceat` and `at`. Any other loses as a product does.
REDUCING = {"add": Rule.SUM, "logaddexp": Rule.LOG_SUM, "logaddexp2": Rule.LOG_SUM}
