// RUN: clml-opt %s -p graph-commute-resampling | filecheck %s

// CHECK-LABEL: @pooled
// CHECK-NEXT: graph.pool average %x {{.*}} -> tensor<1x32x4x4xf32>
// CHECK-NEXT: graph.conv {{.*}} -> tensor<1x16x4x4xf32>
// CHECK-NEXT: func.return
func.func @pooled(%x: tensor<1x32x8x8xf32>, %w: tensor<16x32x1x1xf32>) -> tensor<1x16x4x4xf32> {
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] pads_low [0, 0] pads_high [0, 0] groups 1 : (tensor<1x32x8x8xf32>, tensor<16x32x1x1xf32>) -> tensor<1x16x8x8xf32>
  %1 = graph.pool average %0 window [2, 2] strides [2, 2] dilations [1, 1] pads_low [0, 0] pads_high [0, 0] count_pads true : (tensor<1x16x8x8xf32>) -> tensor<1x16x4x4xf32>
  func.return %1 : tensor<1x16x4x4xf32>
}

// CHECK-LABEL: @repeated
// CHECK-NEXT: graph.conv %x, {{.*}} -> tensor<1x16x4xf32>
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: graph.broadcast {{.*}} -> tensor<1x16x4x3xf32>
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: func.return
func.func @repeated(%x: tensor<1x32x4xf32>, %w: tensor<16x32x1xf32>) -> tensor<1x16x12xf32> {
  %0 = graph.reshape %x : (tensor<1x32x4xf32>) -> tensor<1x32x4x1xf32>
  %1 = graph.broadcast %0 : (tensor<1x32x4x1xf32>) -> tensor<1x32x4x3xf32>
  %2 = graph.reshape %1 : (tensor<1x32x4x3xf32>) -> tensor<1x32x12xf32>
  %3 = graph.conv %2, %w strides [1] dilations [1] pads_low [0] pads_high [0] groups 1 : (tensor<1x32x12xf32>, tensor<16x32x1xf32>) -> tensor<1x16x12xf32>
  func.return %3 : tensor<1x16x12xf32>
}

// CHECK-LABEL: @repeats_channels
// CHECK-NEXT: graph.broadcast
// CHECK-NEXT: graph.conv
func.func @repeats_channels(%x: tensor<1x1x1xf32>, %w: tensor<16x32x1xf32>) -> tensor<1x16x12xf32> {
  %0 = graph.broadcast %x : (tensor<1x1x1xf32>) -> tensor<1x32x12xf32>
  %1 = graph.conv %0, %w strides [1] dilations [1] pads_low [0] pads_high [0] groups 1 : (tensor<1x32x12xf32>, tensor<16x32x1xf32>) -> tensor<1x16x12xf32>
  func.return %1 : tensor<1x16x12xf32>
}
