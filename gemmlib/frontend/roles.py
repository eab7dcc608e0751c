"""The role of each of a kernel's parameters: a matrix, a size, a scale factor and so on."""

from dataclasses import dataclass
from functools import cached_property

from gemmlib.core.problem import RESULT_TYPES, Order
from gemmlib.frontend.parsing.signature import BITS16, INTEGERS, Parameter
from gemmlib.frontend.shape_rule import ShapeRule

Orders = tuple[Order, Order, Order]
ROW_MAJOR: Orders = ("row", "row", "row")

# A size of "mn" is both m and n, so the kernel takes only shapes in which those are equal.
SIZE_ROLES = ("m", "n", "k", "mn", "mk", "nk", "mnk")
# What is added to the product, by its shape. "old" is the C of D = alpha · A · B + beta · C.
ADDEND_AXES = {"bias": "n", "row_bias": "m", "addend": "mn"}
POINTER_ROLES = ("a", "b", "c", "old", *ADDEND_AXES, "null")
# A "batch" is a count of products, which "one" holds at 1. The strides lie between their matrices.
# A parameter that is "given" gets the value that the file's launch passes.
STRIDE_ROLES = ("stride_a", "stride_b", "stride_c")
FACTOR_ROLES = ("alpha", "beta")
SCALAR_ROLES = (
    *SIZE_ROLES,
    "lda",
    "ldb",
    "ldc",
    *FACTOR_ROLES,
    "batch",
    "one",
    *STRIDE_ROLES,
    "given",
)
MATRIX_AXES = {"a": "mk", "b": "kn", "c": "mn", "old": "mn", **ADDEND_AXES}

WIDE_INTEGERS = ("int32", "uint32", "int64")  # operands that only a reader's kernel has
_DESCRIPTIONS = {
    "old": "the C that beta scales", "bias": "a bias for each column", "addend": "added to C",
    "row_bias": "a bias for each row", "one": "1", "null": "null", "given": "as launched",
    "a": "A", "b": "B", "c": "C", "batch": "the batch",
}  # fmt: skip


@dataclass(frozen=True)
class Roles:
    """One reading of a kernel's parameters.

    Attributes:
        of: the role of each parameter.
        orders: the layouts of A, B and C.
        relu: the kernel applies ReLU to its result.
        batch_in_grid: it multiplies a batch, whose size only the grid's z gives.
        literal_size: m, n and k of a kernel that has its one size written into it as a number.
    """

    parameters: tuple[Parameter, ...]
    of: tuple[str, ...]
    orders: Orders = ROW_MAJOR
    relu: bool = False
    batch_in_grid: bool = False
    literal_size: int = 0

    def __contains__(self, role: str) -> bool:
        return role in self.of

    def __getitem__(self, role: str) -> Parameter:
        return self.parameters[self.of.index(role)]

    @cached_property
    def pairs(self) -> list[tuple[Parameter, str]]:
        return list(zip(self.parameters, self.of, strict=True))

    @property
    def sizes(self) -> list[tuple[Parameter, str]]:
        return [(parameter, role) for parameter, role in self.pairs if role in SIZE_ROLES]

    @property
    def is_matrix_vector(self) -> bool:
        """Whether B and C are vectors, which is so if its sizes are m and k alone."""
        return set("".join(role for _, role in self.sizes)) == {"m", "k"}

    @property
    def is_self_product(self) -> bool:
        """Whether the kernel computes Aᵀ · A or A · A, so that A and B are one argument."""
        return self["b"].place == "alias"

    @property
    def self_product_text(self) -> str:
        """Such as "xᵀ · x" if A and B are one argument, and otherwise empty."""
        name, mark = self["a"].name, "ᵀ" * (self.orders[0] == "col")
        return f"{name}{mark} · {name}" * self.is_self_product

    @property
    def has_batch(self) -> bool:
        return self.batch_in_grid or "batch" in self

    @property
    def shape_rule(self) -> ShapeRule:
        tied = next((role for _, role in self.sizes if len(role) > 1), "")
        return ShapeRule(tied, (None, 1 if self.is_matrix_vector else None, None))

    @property
    def size_names(self) -> tuple[str, ...]:
        """The kernel's own names for m, n and k."""
        return tuple(next((p.name for p, x in self.sizes if axis in x), axis) for axis in "mnk")

    @property
    def addend(self) -> str | None:
        return next((role for role in self.of if role in ADDEND_AXES), None)

    @property
    def dtypes(self) -> tuple[str, ...]:
        """What A and B may be."""
        return ("float16", "bfloat16") if self["a"].dtype == BITS16 else (self["a"].dtype,)

    def dtype_of(self, role: str, dtype: str) -> str:
        """The type of a matrix, when A is `dtype`."""
        declared = self[role].dtype
        return dtype if declared == BITS16 else "int64" if declared == "uint64" else declared

    def refusal(self) -> str | None:
        """Why gemmlib cannot call a kernel with these roles."""
        for parameter, role in self.pairs:
            if (role in POINTER_ROLES) != (parameter.pointer_depth == 1) or not parameter.dtype:
                return f"`{parameter.written}` cannot be {role}"
            if role in ADDEND_AXES and parameter.dtype == "bool":
                return f"`{parameter.written}` cannot be added to the product"
            if parameter.is_map and role not in ("a", "b", "c", "null"):
                return f"only A, B and C can be given by a map, and `{parameter.name}` is none"
            if role in (*SIZE_ROLES, "lda", "ldb", "ldc") and not parameter.is_integer:
                return f"`{parameter.written}` cannot be {role}, which is an int"
            if not parameter.pointer_depth and parameter.dtype == "bfloat16":
                return f"gemmlib passes no bfloat16 by value, as `{parameter.written}` asks"
        if any(self.of.count(role) != 1 for role in "abc"):
            return "there must be one each of A, B and C"
        a, b, c = (self[role].dtype for role in "abc")
        if a != b or a not in (*RESULT_TYPES, *WIDE_INTEGERS, BITS16):
            return f"A is `{self['a'].written}` and B is `{self['b'].written}`"
        narrow = a in ("float16", "bfloat16", BITS16)
        results = ("float32", "float64", *(INTEGERS if "int" in a else ()))
        if c not in results and not (c == a if narrow else a == "float32" and "float" in c):
            return f"C, `{self['c'].written}`, cannot hold the product"
        if "old" in self and (self["old"].dtype != c or "beta" not in self):
            return "the old C needs a beta, and the type of the result"
        return None

    def __str__(self) -> str:
        if self.is_self_product:
            columns, _, rows = self.size_names
            return f"{self['a'].name} is {rows} × {columns}, {self['c'].name} is the result"
        parts = []
        for parameter, role in self.pairs:
            meaning = " = ".join(role) if role in SIZE_ROLES else _DESCRIPTIONS.get(role, role)
            if role in ("a", "b", "c") and self.orders["abc".index(role)] == "col":
                is_named = parameter.name.lower() == role
                meaning = "column-major" if is_named else f"{meaning} (column-major)"
            if parameter.is_map:
                meaning += (
                    f" in boxes of {' × '.join(map(str, parameter.box))} {parameter.dtype} with "
                    f"swizzle {parameter.swizzle}"
                )
            if parameter.name.lower() != meaning.lower():
                parts.append(f"{parameter.name} is {meaning}")
        rest = ["the rest are as named" if parts else "all as named"] * (len(parts) < len(self.of))
        return ", ".join(parts + rest) + ", and ReLU is applied" * self.relu
