// RUN: clml-opt %s -p convert-graph-to-compute,compute-pack-operands | filecheck %s

// CHECK-LABEL: @argument
// CHECK: out0 : tensor<512x512xf32, #device.placement<opencl, "global", block 0 by 16>>
// CHECK: out0[d1, d0] = in0[d0, d1]
// CHECK: mul(in0[d0, k], in1[d1, k])
func.func @argument(%a: tensor<64x512xf32>, %b: tensor<512x512xf32>) -> tensor<64x512xf32> {
  %0 = graph.matmul %a, %b : (tensor<64x512xf32>, tensor<512x512xf32>) -> tensor<64x512xf32>
  func.return %0 : tensor<64x512xf32>
}

// CHECK-LABEL: @small
// CHECK-NOT: block
func.func @small(%a: tensor<64x32xf32>, %b: tensor<32x64xf32>) -> tensor<64x64xf32> {
  %0 = graph.matmul %a, %b : (tensor<64x32xf32>, tensor<32x64xf32>) -> tensor<64x64xf32>
  func.return %0 : tensor<64x64xf32>
}

// CHECK-LABEL: @strided
// CHECK: out0[0, c, d2, d3] = in0[0, c, d2 * 2, d3 * 2]
// CHECK: mul(in0[0, c, d2, d3], in1[d1, c, 0, 0])
func.func @strided(%x: tensor<1x32x8x8xf32>, %w: tensor<64x32x1x1xf32>) -> tensor<1x64x4x4xf32> {
  %0 = graph.conv %x, %w strides [2, 2] dilations [1, 1] pads_low [0, 0] pads_high [0, 0] groups 1 : (tensor<1x32x8x8xf32>, tensor<64x32x1x1xf32>) -> tensor<1x64x4x4xf32>
  func.return %0 : tensor<1x64x4x4xf32>
}
