// RUN: clml-opt %s --split-input-file -p convert-graph-to-compute,compute-skip-masked | filecheck %s

// The comparison becomes a condition on indices, which each later kernel inherits.
// CHECK-LABEL: @causal
// CHECK: where [d0 - d1 >= 0] ({{.*}}, f32(-inf))
// CHECK: where [d0 - r1 >= 0] (in0[d0, r1], f32(-inf))
// CHECK: where [d0 - r1 >= 0] (in0[d0, r1], f32(0.0))
// CHECK: [[term:v[0-9]+]] = where [d0 - k >= 0] ({{.*}}, f32(0.0))
// CHECK-NEXT: reduce add [k] ([[term]])
func.func @causal(%scores: tensor<64x64xf32>, %values: tensor<64x8xf32>) -> tensor<64x8xf32> {
  %rows = graph.iota axis 0 : () -> tensor<64x1xi32>
  %columns = graph.iota axis 1 : () -> tensor<1x64xi32>
  %seen = graph.elementwise le %columns, %rows : (tensor<1x64xi32>, tensor<64x1xi32>) -> tensor<64x64xi1>
  %hidden = graph.constant [-inf] : tensor<1xf32>
  %0 = graph.elementwise select %seen, %scores, %hidden : (tensor<64x64xi1>, tensor<64x64xf32>, tensor<1xf32>) -> tensor<64x64xf32>
  %1 = graph.softmax %0 axis 1 : (tensor<64x64xf32>) -> tensor<64x64xf32>
  %2 = graph.matmul %1, %values : (tensor<64x64xf32>, tensor<64x8xf32>) -> tensor<64x8xf32>
  func.return %2 : tensor<64x8xf32>
}

// -----

// CHECK-LABEL: @strict
// CHECK-NOT: where
builtin.module attributes {clmlc.math = "strict"} {
  func.func @strict(%scores: tensor<64x64xf32>) -> tensor<64x64xf32> {
    %rows = graph.iota axis 0 : () -> tensor<64x1xi32>
    %columns = graph.iota axis 1 : () -> tensor<1x64xi32>
    %seen = graph.elementwise le %columns, %rows : (tensor<1x64xi32>, tensor<64x1xi32>) -> tensor<64x64xi1>
    %hidden = graph.constant [-inf] : tensor<1xf32>
    %0 = graph.elementwise select %seen, %scores, %hidden : (tensor<64x64xi1>, tensor<64x64xf32>, tensor<1xf32>) -> tensor<64x64xf32>
    func.return %0 : tensor<64x64xf32>
  }
}
