"""A compile error makes a kernel wrong only if no build of its file could avoid that error."""

import json

import pytest

from tests.learners import PLAIN, changed, line_of

PROGRAM = f"""#include <stdio.h>
{PLAIN}int main() {{
    int m = 40, n = 40, k = 40, width = 40;
    float *a, *b, *c;
    mm<<<dim3(3, 3), dim3(16, 16)>>>(a, b, c, m, n, k);
}}
"""

CERTAIN = {
    "a missing semicolon": ("= sum;", "= sum sum;", 'expected a ";"'),
    "an empty array": ("float sum", "__shared__ float tile[0]; float sum", "greater than zero"),
    "a store through const": ("c[row * n", "a[row * n", "modifiable lvalue"),
    "two indices": ("a[row * k + i]", "a[row][i]", "pointer-to-object"),
    "a variable of main": ("i < k", "i < width", '"width" is undefined'),
    "a variable of a loop": ("= sum;", "= sum + i;", '"i" is undefined'),
    "an exercise's blank": ("a[row * k + i]", "a[FIXME]", '"FIXME" is undefined'),
    "two types in a loop's head": ("int i = 0;", "int i = 0, int j = 0;", "an identifier"),
    "too much shared memory": (
        "int k) {",
        "int k) { __shared__ volatile float x[20000]; x[m] = 1;",
        "80,000 bytes",
    ),
    "a misspelt variable": ("= sum;", "= summ;", '"summ" is undefined'),
    "a misspelt directive": ("#include", "#inclde", "unrecognized preprocessing directive"),
    "lost underscores": ("__global__", "_global_", "_global_ for __global__"),
    "parentheses": ("dim3(3, 3), dim3(16, 16)", "(3, 16)", "make one value"),
}


@pytest.mark.parametrize("name", CERTAIN)
def test_an_error_in_the_readers_own_code_is_a_finding(checked, name):
    old, new, words = CERTAIN[name]
    source = changed(PROGRAM, old, new)
    status, report = checked(source)
    (finding,) = report["findings"]
    assert (status, finding["kind"], finding["line"]) == (1, "compile_error", line_of(source, new))
    assert words in finding["message"] and new in finding["code"]


BROKEN = changed(PROGRAM, *CERTAIN["a missing semicolon"][:2])
IN_ANY_BUILD = {
    "an #if elsewhere": BROKEN + "#ifdef DEBUG\nint debug;\n#endif\n",
    "an include guard": f"#ifndef MM_H\n#define MM_H\n{BROKEN}#endif\n",
    "no launch": changed(PLAIN, *CERTAIN["a missing semicolon"][:2]),
    "a misspelt index": '#include "mine.h"\n' + changed(PROGRAM, "threadIdx.y", "threadIdy.y"),
    "a misspelt barrier": '#include "mine.h"\n'
    + changed(PLAIN, "= sum;", "= sum; _syncthreads();"),
}


@pytest.mark.parametrize("name", IN_ANY_BUILD)
def test_an_error_that_the_build_has_no_part_in_is_a_finding(checked, name):
    status, report = checked(IN_ANY_BUILD[name])
    assert (status, report["findings"][0]["kind"]) == (1, "compile_error")


OUT_OF_SCOPE = changed(PROGRAM, "i < k", "i < width")
UNCERTAIN = {
    "a macro from -D": changed(PROGRAM, "y * 16", "y * TILE"),
    "a macro of the C library": changed(PROGRAM, "sum = 0", "sum = BUFSIZ"),
    "a kernel inside an #if": f"#ifndef OTHER\n{BROKEN}#endif\n",
    "a name that an #if declares": changed(
        PROGRAM, "= sum;", "= sum * sums;\n"
    ).replace("#include <stdio.h>", "#ifdef SCALE\n__device__ float sums;\n#endif"),
    "a host variable": "int width;\n" + OUT_OF_SCOPE,
    "a file that another may include": OUT_OF_SCOPE.replace("main", "run"),
    "a missing header": '#include "mine.h"\n' + BROKEN,
    "a library's header": "#include <helper_math.h>\n" + BROKEN,
    "a default that -D replaces": "#ifndef T\n#define T 0\n#endif\n"
    + changed(PROGRAM, "float sum", "__shared__ float tile[T]; float sum"),
    "a template that a script fills in": changed(PLAIN, "y * 16", "y * %(tile)d"),
    "C++20": changed(PROGRAM, "float sum = 0;", "auto zero = []<class T>(T) { return 0; }; "
    "float sum = zero(1); static_assert(requires { sum; });"),
    "a header may define it": '#include "mine.h"\n' + PROGRAM.replace("__global__", "global"),
}  # fmt: skip


@pytest.mark.parametrize("name", UNCERTAIN)
def test_an_error_that_some_build_may_avoid_is_not_checked(checked, name):
    assert checked(UNCERTAIN[name])[0] == 2


def test_a_python_string_may_be_edited_before_it_is_compiled(checked):
    assert checked(f"source = {json.dumps(BROKEN)}", name="mm.py")[0] == 2
