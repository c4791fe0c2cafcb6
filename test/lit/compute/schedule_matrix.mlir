// RUN: clml-opt %s -p 'to-compute{target=nvidia-sm80}' | filecheck %s
// RUN: clml-opt %s -p 'to-opencl{target=nvidia-sm80}' -t opencl-c | filecheck %s --check-prefix C

// The weights are packed four steps to a column, so one load has a work-item's share of a block.
// CHECK:      schedule(vector = d1, lanes = 4, strip = k, width = 8, {{.*}}matrix =
// CHECK-NEXT: mul(in0[d0, k], in1[{{.*}} * 4 + mod(k, 4)])
// C: #ifndef clmlc_wave_matrix_f16
// C: *(__global const int4 *)
// C: = clmlc_wave_matrix_f16(
func.func @main(%a: tensor<256x512xf16>) -> tensor<256x256xf16> {
  %b = graph.constant [0.5] : tensor<512x256xf16>
  %0 = graph.matmul %a, %b : (tensor<256x512xf16>, tensor<512x256xf16>) -> tensor<256x256xf16>
  func.return %0 : tensor<256x256xf16>
}
