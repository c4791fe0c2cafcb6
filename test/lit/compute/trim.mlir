// RUN: clml-opt %s -p convert-graph-to-compute,compute-trim | filecheck %s

// CHECK-LABEL: @one_row
// CHECK: out0 : tensor<1x8xf32>
// CHECK: exp(in0[5, d1])
// CHECK: out0 : tensor<1x4xf32>
// CHECK: mul(in0[0, k], in1[k, d1])
func.func @one_row(%a: tensor<6x8xf32>, %b: tensor<8x4xf32>) -> tensor<1x4xf32> {
  %0 = graph.elementwise exp %a : (tensor<6x8xf32>) -> tensor<6x8xf32>
  %1 = graph.matmul %0, %b : (tensor<6x8xf32>, tensor<8x4xf32>) -> tensor<6x4xf32>
  %2 = graph.slice %1 starts [5, 0] steps [1, 1] : (tensor<6x4xf32>) -> tensor<1x4xf32>
  func.return %2 : tensor<1x4xf32>
}

// CHECK-LABEL: @also_returned
// CHECK: out0 : tensor<6x4xf32>
func.func @also_returned(%a: tensor<6x8xf32>, %b: tensor<8x4xf32>) -> (tensor<6x4xf32>, tensor<1x4xf32>) {
  %1 = graph.matmul %a, %b : (tensor<6x8xf32>, tensor<8x4xf32>) -> tensor<6x4xf32>
  %2 = graph.slice %1 starts [5, 0] steps [1, 1] : (tensor<6x4xf32>) -> tensor<1x4xf32>
  func.return %1, %2 : tensor<6x4xf32>, tensor<1x4xf32>
}
