// RUN: clml-opt %s --split-input-file -p convert-graph-to-compute,compute-fuse,compute-winograd,compute-fuse,compute-pack-operands,compute-split-sums,compute-assign-layouts,compute-make-views,compute-group,compute-schedule,compute-pack-constants | filecheck %s

// An inlined map and an epilogue add their attributes to the product's. Values that differ are listed.
// CHECK-LABEL: @fused
// CHECK:     compute.kernel
// CHECK:     } {my.slice, my.same = 1 : i64, my.step = ["a", "b", "c"], my.relu}
// CHECK-NOT: compute.kernel
func.func @fused(%a: tensor<6x8xf32>, %b: tensor<8x16xf32>) -> tensor<4x16xf32> {
  %0 = graph.slice %a starts [2, 0] steps [1, 1] : (tensor<6x8xf32>) -> tensor<4x8xf32> {my.slice, my.same = 1, my.step = "a"}
  %1 = graph.matmul %0, %b : (tensor<4x8xf32>, tensor<8x16xf32>) -> tensor<4x16xf32> {my.same = 1, my.step = "b", device.not_half = "no"}
  %2 = graph.elementwise relu %1 : (tensor<4x16xf32>) -> tensor<4x16xf32> {my.step = "c", my.relu}
  func.return %2 : tensor<4x16xf32>
}

// -----

// CHECK-LABEL: @grouped
// CHECK:     grid [g0: 8
// CHECK:     } {my.scores, my.softmax, my.values}
// CHECK-NOT: compute.kernel
func.func @grouped(%q: tensor<8x256x32xf32>, %k: tensor<8x32x256xf32>, %v: tensor<8x256x32xf32>) -> tensor<8x256x32xf32> {
  %0 = graph.matmul %q, %k : (tensor<8x256x32xf32>, tensor<8x32x256xf32>) -> tensor<8x256x256xf32> {my.scores}
  %1 = graph.softmax %0 axis 2 : (tensor<8x256x256xf32>) -> tensor<8x256x256xf32> {my.softmax}
  %2 = graph.matmul %1, %v : (tensor<8x256x256xf32>, tensor<8x256x32xf32>) -> tensor<8x256x32xf32> {my.values}
  func.return %2 : tensor<8x256x32xf32>
}

// -----

// The copy into panels is a kernel of its own.
// CHECK-LABEL: @split
// CHECK: } {my.product}
// CHECK: part
// CHECK: } {my.product}
func.func @split(%a: tensor<512x8192xf32>, %b: tensor<8192x64xf32>) -> tensor<512x64xf32> {
  %0 = graph.matmul %a, %b : (tensor<512x8192xf32>, tensor<8192x64xf32>) -> tensor<512x64xf32> {my.product}
  func.return %0 : tensor<512x64xf32>
}

// -----

// Winograd transforms these weights, and then they are packed.
// CHECK-LABEL: @weights
// CHECK: graph.constant {{.*}} : tensor<147456xf32> {my.weights}
// CHECK: } {my.conv}
func.func @weights(%x: tensor<1x64x56x56xf32>) -> tensor<1x64x56x56xf32> {
  %w = graph.constant [0.5] : tensor<64x64x3x3xf32> {my.weights}
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] pads_low [1, 1] pads_high [1, 1] groups 1 : (tensor<1x64x56x56xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x56x56xf32> {my.conv}
  func.return %0 : tensor<1x64x56x56xf32>
}

// -----

// CHECK-LABEL: @folded_constant
// CHECK-NOT: graph.constant
// CHECK:     } {my.scale}
func.func @folded_constant(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c = graph.constant [0.5] : tensor<1xf32> {my.scale}
  %0 = graph.elementwise mul %x, %c : (tensor<8xf32>, tensor<1xf32>) -> tensor<8xf32>
  func.return %0 : tensor<8xf32>
}

// -----

// CHECK-LABEL: @view_and_call
// CHECK: compute.view {{.*}}my.view
// CHECK: device.call {{.*}}my.call
func.func @view_and_call(%x: tensor<2x4xf32>) -> tensor<8xf32> {
  %0 = graph.reshape %x : (tensor<2x4xf32>) -> tensor<8xf32> {my.view}
  %1 = device.call "host"(%0) payload [1] : tensor<1xui8> : (tensor<8xf32>) -> tensor<8xf32> {my.call}
  func.return %1 : tensor<8xf32>
}
