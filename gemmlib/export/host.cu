// The host code of an exported program. An export takes only the declarations that it uses.

#define RETURN_IF_ERROR(...)                                                                       \
    do {                                                                                           \
        if (const cudaError_t status = (__VA_ARGS__)) return status;                               \
    } while (false)

constexpr int ceil_div(int a, int b) { return a / b + (a % b != 0); }

// Prepares the reciprocal with which the kernel divides by `value`.
inline Divisor divisor_of(unsigned value) {
    unsigned shift = 0;
    while (1ull << shift < value) ++shift;
    return {value, unsigned((((1ull << shift) - value) << 32) / value + 1), shift};
}

inline cudaError_t get_sm_count(int* count) {
    int device;
    RETURN_IF_ERROR(cudaGetDevice(&device));
    return cudaDeviceGetAttribute(count, cudaDevAttrMultiProcessorCount, device);
}

// The first dimension is the contiguous one, and `strides` gives the others' strides in elements.
// The driver's function is looked up at run time, so the program need not link with -lcuda.
inline cudaError_t encode_tensor_map(TensorMap* map, const void* data, CUtensorMapDataType type,
                                     int element_bytes, std::initializer_list<long long> shape,
                                     std::initializer_list<long long> strides,
                                     std::initializer_list<long long> box,
                                     CUtensorMapSwizzle swizzle) {
    static std::atomic<void*> encode;
    if (!encode) {
        void* found = nullptr;
        RETURN_IF_ERROR(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, 0));
        if (!found) return cudaErrorNotSupported;
        encode = found;
    }
    cuuint64_t sizes[5], byte_strides[4] = {};
    cuuint32_t box_sizes[5], element_steps[5] = {1, 1, 1, 1, 1};
    std::copy(shape.begin(), shape.end(), sizes);
    std::copy(box.begin(), box.end(), box_sizes);
    for (size_t i = 0; i < strides.size(); ++i) byte_strides[i] = strides.begin()[i] * element_bytes;
    const auto promotion = byte_strides[0] % 128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
                                                 : CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
    const CUresult status = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode.load())(
        reinterpret_cast<CUtensorMap*>(map), type, shape.size(), const_cast<void*>(data), sizes,
        byte_strides, box_sizes, element_steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return status == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

// Like kernel<<<grid, threads, shared_bytes, stream>>>, but with programmatic dependent launch if
// `dependent` is set, and in clusters of the given shape.
template <typename... Parameters>
auto extended_launch(void (*kernel)(Parameters...), dim3 grid, dim3 threads, size_t shared_bytes,
                     cudaStream_t stream, bool dependent, dim3 cluster = {}) {
    return [=](const Parameters&... arguments) {
        cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                            {cudaLaunchAttributeClusterDimension}};
        attributes[0].val.programmaticStreamSerializationAllowed = dependent;
        attributes[1].val.clusterDim = {cluster.x, cluster.y, cluster.z};
        const unsigned count = cluster.x * cluster.y * cluster.z > 1 ? 2 : 1;
        const cudaLaunchConfig_t config = {grid, threads, shared_bytes, stream, attributes, count};
        return cudaLaunchKernelEx(&config, kernel, arguments...);
    };
}

// An address that converts to whichever pointer type a kernel's parameter has.
struct AnyPointer {
    const void* address;
    template <typename Value> operator Value*() const { return (Value*)address; }
};

// GPU memory that is freed in stream order when it goes out of scope, even after an error.
struct Scratch {
    char* bytes = nullptr;
    cudaStream_t stream;
    explicit Scratch(cudaStream_t stream) : stream(stream) {}
    Scratch(const Scratch&) = delete;
    ~Scratch() { if (bytes) cudaFreeAsync(bytes, stream); }
    cudaError_t allocate(size_t count) { return cudaMallocAsync(&bytes, count, stream); }
};

// A 16-byte aligned copy of a matrix, padded with zeros to more rows and columns. If the matrix is
// aligned and needs no padding, `data` is the matrix itself and nothing is copied.
template <typename Value>
struct Padded {
    Scratch scratch;
    Value *original = nullptr, *data = nullptr;
    size_t rows = 0, row_bytes = 0, pitch = 0;
    explicit Padded(cudaStream_t stream) : scratch(stream) {}
    cudaError_t copy_from(const Value* matrix, size_t matrix_rows, size_t cols, size_t padded_rows,
                          size_t padded_cols) {
        data = original = const_cast<Value*>(matrix);
        rows = matrix_rows, row_bytes = cols * sizeof(Value), pitch = padded_cols * sizeof(Value);
        if (rows == padded_rows && cols == padded_cols && size_t(data) % 16 == 0) return cudaSuccess;
        RETURN_IF_ERROR(scratch.allocate(padded_rows * pitch));
        data = reinterpret_cast<Value*>(scratch.bytes);
        RETURN_IF_ERROR(cudaMemsetAsync(data, 0, padded_rows * pitch, scratch.stream));
        return copy(data, pitch, original, row_bytes);
    }
    cudaError_t copy_back() { return copy(original, row_bytes, data, pitch); }
    cudaError_t copy(Value* to, size_t to_pitch, const Value* from, size_t from_pitch) {
        if (to == from || rows == 0 || row_bytes == 0) return cudaSuccess;
        return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, row_bytes, rows,
                                 cudaMemcpyDeviceToDevice, scratch.stream);
    }
};

#define CHECK(call) exit_on_error(call, #call)

inline void exit_on_error(cudaError_t status, const char* call) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
    exit(2);
}

// Normal random numbers, or integers over the whole range of 8 bits. Zeros would hide faults, and
// run faster.
template <typename Value>
__global__ void fill_at_random(Value* values, size_t count, unsigned seed) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= count) return;
    unsigned long long bits = 4 * i + seed;
    for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15ull;
    const float u = ((bits >> 40) + 1) * 0x1p-24f, v = (bits >> 16 & 0xffffff) * 0x1p-24f;
    if constexpr (std::is_integral_v<Value>) values[i] = Value(bits >> 56);
    else values[i] = Value(sqrtf(-2 * logf(u)) * cospif(2 * v));  // the Box-Muller transform
}

template <typename Value>
Value* random_matrix(size_t count, unsigned seed) {
    Value* matrix;
    CHECK(cudaMalloc(&matrix, count * sizeof(Value)));
    fill_at_random<<<count / 256 + 1, 256>>>(matrix, count, seed);
    CHECK(cudaGetLastError());
    return matrix;
}

// B as a plain matrix.
struct PlainB {
    using Value = Element;
    static Value* random(size_t n, size_t k) { return random_matrix<Value>(MATRICES * k * n, 2); }
    __device__ static double at(const Value* b, size_t n, size_t k, size_t kk, size_t col) {
        return double(b[B_COLUMN_MAJOR ? col * k + kk : kk * n + col]);
    }
};

// Makes random scales positive and alike in size, as those of real weights are. The kernels take
// other scales too, but on a much slower path.
__global__ void even_out_scales(nv_bfloat16* scales, size_t count) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) scales[i] = nv_bfloat16(0.25f + fabsf(float(scales[i])) / 8);
}

// B as quantized weights: 4-bit codes, followed by a scale for every 128 values of a column.
struct PackedB {
    using Value = char;
    __host__ __device__ static size_t code_bytes(size_t n, size_t k) {
        return (n + 15) / 16 * ((k + 63) / 64) * 512;
    }
    static Value* random(size_t n, size_t k) {
        const size_t scales = (n + 15) / 16 * ((k + 127) / 128) * 16;
        char* b = random_matrix<char>(code_bytes(n, k) + 2 * scales, 2);
        auto* first_scale = reinterpret_cast<nv_bfloat16*>(b + code_bytes(n, k));
        fill_at_random<<<scales / 256 + 1, 256>>>(first_scale, scales, 0);
        even_out_scales<<<scales / 256 + 1, 256>>>(first_scale, scales);
        return b;
    }
    __device__ static double at(const Value* b, size_t n, size_t k, size_t kk, size_t col) {
        const size_t tile = col / 16 * ((k + 63) / 64) + kk / 64, lane = col % 8 * 4 + kk % 32 / 8;
        const unsigned word = reinterpret_cast<const unsigned*>(b)[tile * 128 + lane * 4 + kk % 8 / 2];
        const int slot = kk % 64 / 32 * 2 + col % 16 / 8, code = word >> kk % 2 * 16 + 4 * slot & 15;
        const auto* scales = reinterpret_cast<const nv_bfloat16*>(b + code_bytes(n, k));
        const size_t group = col / 16 * ((k + 127) / 128) + kk / 128;
        return (code - 8) * double(float(scales[group * 16 + col % 8 * 2 + col % 16 / 8]));
    }
};

// Counts the outputs that differ from the float64 result by more than rounding explains.
__global__ void count_wrong(int m, int n, int k, double alpha, const Element* a,
                            const OperandB::Value* b, double beta, const Result* old, const Result* c,
                            unsigned* wrong) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x, row = i / n, col = i % n;
    if (row >= size_t(MATRICES) * m) return;
    b += row / m * k * n;
    double exact = beta * double(old[i]), magnitude = fabs(exact);
    for (size_t kk = 0; kk < k; ++kk) {
        const double term = alpha * double(a[row * k + kk]) * OperandB::at(b, n, k, kk, col);
        exact += term, magnitude += fabs(term);
    }
    if (std::is_integral_v<Result>) exact = double(Result(static_cast<long long>(exact)));  // wraps
    const double bound = (ERROR_PER_ROOT_K * sqrt(double(k)) + ERROR_OF_TERMS) * magnitude +
                         ERROR_OF_RESULT * (fabs(exact) + 1e-4);
    if (!(fabs(double(c[i]) - exact) <= bound)) atomicAdd(wrong, 1);  // NaN is wrong too
}

// The median time of `work`, in seconds. Its calls are captured in a CUDA graph and replayed, since
// launching a short kernel from the host can take longer than running it.
template <typename Work>
double median_seconds(Work work) {
    constexpr int WARM_UP = 3, ROUNDS = 15;
    const cudaStream_t stream = cudaStreamPerThread;
    cudaEvent_t events[ROUNDS + 1];
    for (cudaEvent_t& event : events) CHECK(cudaEventCreate(&event));
    const auto median = [&](int rounds, int calls) {
        cudaGraph_t graph;
        cudaGraphExec_t replay;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int call = 0; call < calls; ++call) work(stream);
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiateWithFlags(&replay, graph, 0));
        CHECK(cudaEventRecord(events[0], stream));
        for (int i = 1; i <= rounds; ++i) {  // all are queued at once, so the GPU never idles
            CHECK(cudaGraphLaunch(replay, stream));
            CHECK(cudaEventRecord(events[i], stream));
        }
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaGraphExecDestroy(replay));
        CHECK(cudaGraphDestroy(graph));
        float milliseconds[ROUNDS];
        for (int i = 0; i < rounds; ++i) {
            CHECK(cudaEventElapsedTime(&milliseconds[i], events[i], events[i + 1]));
        }
        std::sort(milliseconds, milliseconds + rounds);
        return milliseconds[rounds / 2] / 1e3 / calls;
    };
    // An event takes microseconds itself, so short work is repeated between two of them.
    return median(ROUNDS, 1 + int(500e-6 / std::max(median(WARM_UP, 1), 1e-6)));
}

// Exits with 0 if the result is right, 1 if it is wrong, and 2 on an error.
int main(int argc, char** argv) {
    int sizes[3] = {SHAPE_M, SHAPE_N, SHAPE_K};
    bool understood = argc == 1 || argc == 4;
    for (int i = 1; understood && i < argc; ++i) {
        char* end;
        const long size = strtol(argv[i], &end, 10);
        understood = end != argv[i] && !*end && size >= 0 && size < 1 << 30;
        sizes[i - 1] = size;
    }
    if (!understood) {
        fprintf(stderr, "usage: %s [m n k], with three whole numbers\n", argv[0]);
        return 2;
    }
    const int m = sizes[0], n = sizes[1], k = sizes[2];
    if (ONE_SHAPE_ONLY && (m != SHAPE_M || n != SHAPE_N || k != SHAPE_K)) {
        fprintf(stderr, "this gemm takes only %d x %d x %d\n", SHAPE_M, SHAPE_N, SHAPE_K);
        return 2;
    }
    cudaDeviceProp gpu;
    CHECK(cudaGetDeviceProperties(&gpu, 0));

    const size_t outputs = size_t(MATRICES) * m * n;
    const Element* a = random_matrix<Element>(size_t(MATRICES) * m * k, 1);
    const OperandB::Value* b = OperandB::random(n, k);
    Result *old = random_matrix<Result>(outputs, 3), *c = random_matrix<Result>(outputs, 3);

    unsigned wrong = 0, *counter;
    CHECK(cudaMalloc(&counter, sizeof wrong));
    CHECK(cudaMemset(counter, 0, sizeof wrong));
    CHECK(gemm(m, n, k, 2, a, b, 3, c));
    if (outputs) count_wrong<<<(outputs + 255) / 256, 256>>>(m, n, k, 2, a, b, 3, old, c, counter);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(&wrong, counter, sizeof wrong, cudaMemcpyDeviceToHost));
    if (wrong) {
        printf("%d x %d x %d: WRONG in %u of %zu outputs\n", m, n, k, wrong, outputs);
        return 1;
    }

    const double seconds = median_seconds(
        [&](cudaStream_t stream) { CHECK(gemm(m, n, k, 1, a, b, 0, c, stream)); });
    printf("%d x %d x %d: all %zu outputs are right; %.1f GFLOP/s on %s\n", m, n, k, outputs,
           2.0 * outputs * k / seconds / 1e9, gpu.name);
}
