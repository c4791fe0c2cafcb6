// RUN: clml-opt %s -p graph-merge-products | filecheck %s

// CHECK-LABEL: @siblings
func.func @siblings(%x: tensor<2x4xf32>) -> tensor<2x48xf32> {
  // CHECK-NEXT: %[[W:.*]] = graph.constant {{.*}} : tensor<4x48xf32>
  // CHECK-NEXT: %[[BOTH:.*]] = graph.matmul %x, %[[W]] {{.*}} from "q", "k"
  // CHECK-NEXT: graph.slice %[[BOTH]] starts [0, 0] {{.*}} -> tensor<2x32xf32> from "q"
  // CHECK-NEXT: graph.slice %[[BOTH]] starts [0, 32] {{.*}} -> tensor<2x16xf32> from "k"
  // CHECK-NEXT: graph.concat
  %a = graph.constant [1.0] : tensor<4x32xf32>
  %b = graph.constant [2.0] : tensor<4x16xf32>
  %q = graph.matmul %x, %a : (tensor<2x4xf32>, tensor<4x32xf32>) -> tensor<2x32xf32> from "q"
  %k = graph.matmul %x, %b : (tensor<2x4xf32>, tensor<4x16xf32>) -> tensor<2x16xf32> from "k"
  %y = graph.concat %q, %k axis 1 : (tensor<2x32xf32>, tensor<2x16xf32>) -> tensor<2x48xf32>
  func.return %y : tensor<2x48xf32>
}

// CHECK-LABEL: @biased
func.func @biased(%x: tensor<2x4xf32>) -> tensor<2x16xf32> {
  // CHECK: graph.matmul %x, %a
  // CHECK: graph.matmul %x, %b
  %a = graph.constant [1.0] : tensor<4x16xf32>
  %b = graph.constant [2.0] : tensor<4x16xf32>
  %bias = graph.constant [3.0] : tensor<16xf32>
  %q = graph.matmul %x, %a : (tensor<2x4xf32>, tensor<4x16xf32>) -> tensor<2x16xf32>
  %k = graph.matmul %x, %b : (tensor<2x4xf32>, tensor<4x16xf32>) -> tensor<2x16xf32>
  %shifted = graph.elementwise add %q, %bias : (tensor<2x16xf32>, tensor<16xf32>) -> tensor<2x16xf32>
  %y = graph.elementwise mul %shifted, %k : (tensor<2x16xf32>, tensor<2x16xf32>) -> tensor<2x16xf32>
  func.return %y : tensor<2x16xf32>
}
