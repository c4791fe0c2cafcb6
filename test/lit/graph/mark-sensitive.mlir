// RUN: clml-opt %s -p graph-mark-sensitive | filecheck %s
// RUN: clml-opt %s -p 'graph-mark-sensitive{strict=true}' | filecheck %s --check-prefix=STRICT

// STRICT: clmlc.math = "strict"

// CHECK-LABEL: @only_what_reaches_the_step
func.func @only_what_reaches_the_step(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK-NEXT: graph.elementwise mul {{.*}}graph.needs = "exact"
  // CHECK: graph.elementwise floor
  // CHECK-NOT: graph.needs
  %a = graph.elementwise mul %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %b = graph.reshape %a : (tensor<2xf32>) -> tensor<1x2xf32>
  %c = graph.elementwise floor %b : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %d = graph.reshape %c : (tensor<1x2xf32>) -> tensor<2xf32>
  %e = graph.elementwise mul %d, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %e : tensor<2xf32>
}

// CHECK-LABEL: @guarded_logarithm
func.func @guarded_logarithm(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK-NOT: graph.needs
  %one = graph.constant [1.0] : tensor<f32>
  %a = graph.elementwise exp %x : (tensor<2xf32>) -> tensor<2xf32>
  %b = graph.elementwise add %a, %one : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %c = graph.elementwise log %b : (tensor<2xf32>) -> tensor<2xf32>
  func.return %c : tensor<2xf32>
}

// CHECK-LABEL: @pieces_that_meet
func.func @pieces_that_meet(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK-NOT: graph.needs
  %zero = graph.constant [0.0] : tensor<f32>
  %a = graph.elementwise tanh %x : (tensor<2xf32>) -> tensor<2xf32>
  %b = graph.elementwise lt %a, %zero : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>
  %c = graph.elementwise select %b, %zero, %a : (tensor<2xi1>, tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %c : tensor<2xf32>
}

// CHECK-LABEL: @pieces_that_jump
func.func @pieces_that_jump(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK: graph.elementwise tanh {{.*}}graph.needs = "exact"
  %zero = graph.constant [0.0] : tensor<f32>
  %half = graph.constant [0.5] : tensor<f32>
  %a = graph.elementwise tanh %x : (tensor<2xf32>) -> tensor<2xf32>
  %b = graph.elementwise lt %a, %half : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>
  %c = graph.elementwise select %b, %zero, %a : (tensor<2xi1>, tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %c : tensor<2xf32>
}

// CHECK-LABEL: @scaled_scores
func.func @scaled_scores(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  // CHECK: graph.matmul {{.*}}xf32>{{$}}
  // CHECK-NEXT: graph.elementwise div {{.*}}graph.needs = "rounded"
  %three = graph.constant [3.0] : tensor<f32>
  %a = graph.matmul %x, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %b = graph.elementwise div %a, %three : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x2xf32>
  %c = graph.softmax %b axis 1 : (tensor<2x2xf32>) -> tensor<2x2xf32>
  func.return %c : tensor<2x2xf32>
}
