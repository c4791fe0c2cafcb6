// RUN: clml-opt %s -p 'device-set-target{target=cpu-neon},graph-choose-signs' | filecheck %s

// NEON multiplies signed bytes.
// CHECK-LABEL: @moved
// CHECK:      %[[FIRST:.*]] = graph.constant [-125] : tensor<i8>
// CHECK-NEXT: graph.quantize %x, %scale, %[[FIRST]] {{.*}} -> tensor<4x2xi8> as "q"
// CHECK-NEXT: graph.transpose {{.*}} -> tensor<2x4xi8>
// CHECK-NEXT: %[[SECOND:.*]] = graph.constant [-125] : tensor<i8>
// CHECK-NEXT: graph.integer_matmul %{{.*}}, %w, %[[SECOND]], %none
func.func @moved(%x: tensor<4x2xf32>, %scale: tensor<f32>, %w: tensor<4x3xi8>, %none: tensor<i8>) -> tensor<2x3xi32> {
  %zero = graph.constant [3] : tensor<ui8>
  %q = graph.quantize %x, %scale, %zero : (tensor<4x2xf32>, tensor<f32>, tensor<ui8>) -> tensor<4x2xui8> as "q"
  %t = graph.transpose %q perm [1, 0] : (tensor<4x2xui8>) -> tensor<2x4xui8>
  %y = graph.integer_matmul %t, %w, %zero, %none : (tensor<2x4xui8>, tensor<4x3xi8>, tensor<ui8>, tensor<i8>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK-LABEL: @returned
// CHECK: graph.integer_matmul %q, %w, %zero, %none : (tensor<2x4xui8>
func.func @returned(%x: tensor<2x4xf32>, %scale: tensor<f32>, %zero: tensor<ui8>, %w: tensor<4x3xi8>, %none: tensor<i8>) -> (tensor<2x3xi32>, tensor<2x4xui8>) {
  %q = graph.quantize %x, %scale, %zero : (tensor<2x4xf32>, tensor<f32>, tensor<ui8>) -> tensor<2x4xui8>
  %y = graph.integer_matmul %q, %w, %zero, %none : (tensor<2x4xui8>, tensor<4x3xi8>, tensor<ui8>, tensor<i8>) -> tensor<2x3xi32>
  func.return %y, %q : tensor<2x3xi32>, tensor<2x4xui8>
}
