from tests.site.claims.recorded import Sweep, claim

roles = Sweep("warp_roles")


@claim("with three stages, the wide tile now beats the narrow one on large matrices")
def test_the_wide_tile():
    assert (roles.start["bn"], roles.start["stages"]) == (256, 3)
    for size in (4096, 8192):
        assert roles.speed(size) > 1.1 * roles.speed(size, bn=128)


@claim("the kernel has passed `tensor_core`")
def test_the_gain():
    for size in (4096, 8192):
        assert roles.speed(size) > 1.1 * roles.earlier("tensor_core", size)


@claim("Two stages are too few")
def test_two_stages():
    for bn in (128, 256):
        assert roles.speed(4096, bn=bn, stages=2) < 0.88 * roles.speed(4096, bn=bn)


@claim("at 4096³ it gains again from a fourth stage")
def test_the_narrow_tile():
    assert roles.speed(4096, bn=128, stages=4) > 1.05 * roles.speed(4096, bn=128)


@claim("Up to 4096³ its fourth stage changes little", "four stages are slower than three")
def test_the_dip():
    for size in roles.sizes[:-1]:
        assert 0.9 < roles.speed(size, stages=4) / roles.speed(size) < 1.1
    assert roles.speed(8192, stages=4) < 0.95 * roles.speed(8192)


@claim("The cause is the order in which the blocks take their tiles of C")
def test_no_dip_in_bands():
    later = Sweep("persistent_plain")
    assert later.speed(8192, stages=4, group=1) < 0.92 * later.speed(8192, stages=4)
    assert later.speed(8192, stages=4) > 0.97 * later.speed(8192, stages=3)
