// RUN: clml-opt %s -p 'device-set-target{target=gpu},graph-merge-products' | filecheck %s

// CHECK-LABEL: @biased
func.func @biased(%x: tensor<2x4xf32>) -> tensor<2x32xf32> {
  // CHECK:      %[[BOTH:.*]] = graph.matmul %x, {{.*}} -> tensor<2x32xf32>
  // CHECK-NEXT: graph.constant {{.*}} : tensor<32xf32>
  // CHECK-NEXT: %[[SUM:.*]] = graph.elementwise add %[[BOTH]]
  // CHECK-NEXT: graph.slice %[[SUM]] starts [0, 0]
  // CHECK-NEXT: graph.slice %[[SUM]] starts [0, 16]
  %a = graph.constant [1.0] : tensor<4x16xf32>
  %b = graph.constant [2.0] : tensor<4x16xf32>
  %c = graph.constant [3.0] : tensor<16xf32>
  %d = graph.constant [4.0] : tensor<16xf32>
  %0 = graph.matmul %x, %a : (tensor<2x4xf32>, tensor<4x16xf32>) -> tensor<2x16xf32>
  %q = graph.elementwise add %0, %c : (tensor<2x16xf32>, tensor<16xf32>) -> tensor<2x16xf32>
  %1 = graph.matmul %x, %b : (tensor<2x4xf32>, tensor<4x16xf32>) -> tensor<2x16xf32>
  %k = graph.elementwise add %1, %d : (tensor<2x16xf32>, tensor<16xf32>) -> tensor<2x16xf32>
  %y = graph.concat %q, %k axis 1 : (tensor<2x16xf32>, tensor<2x16xf32>) -> tensor<2x32xf32>
  func.return %y : tensor<2x32xf32>
}

// The third has another activation.
// CHECK-LABEL: @convolutions
func.func @convolutions(%x: tensor<1x4x2x2xf32>) -> tensor<1x48x2x2xf32> {
  // CHECK:      %[[BOTH:.*]] = graph.conv %x, {{.*}} -> tensor<1x32x2x2xf32>
  // CHECK-NEXT: graph.elementwise relu %[[BOTH]]
  // CHECK:      graph.conv %x, %c
  %a = graph.constant [1.0] : tensor<16x4x1x1xf32>
  %b = graph.constant [2.0] : tensor<16x4x1x1xf32>
  %c = graph.constant [3.0] : tensor<16x4x1x1xf32>
  %0 = graph.conv %x, %a strides [1, 1] dilations [1, 1] pads_low [0, 0] pads_high [0, 0] groups 1 : (tensor<1x4x2x2xf32>, tensor<16x4x1x1xf32>) -> tensor<1x16x2x2xf32>
  %left = graph.elementwise relu %0 : (tensor<1x16x2x2xf32>) -> tensor<1x16x2x2xf32>
  %1 = graph.conv %x, %b strides [1, 1] dilations [1, 1] pads_low [0, 0] pads_high [0, 0] groups 1 : (tensor<1x4x2x2xf32>, tensor<16x4x1x1xf32>) -> tensor<1x16x2x2xf32>
  %middle = graph.elementwise relu %1 : (tensor<1x16x2x2xf32>) -> tensor<1x16x2x2xf32>
  %2 = graph.conv %x, %c strides [1, 1] dilations [1, 1] pads_low [0, 0] pads_high [0, 0] groups 1 : (tensor<1x4x2x2xf32>, tensor<16x4x1x1xf32>) -> tensor<1x16x2x2xf32>
  %right = graph.elementwise tanh %2 : (tensor<1x16x2x2xf32>) -> tensor<1x16x2x2xf32>
  %y = graph.concat %left, %middle, %right axis 1 : (tensor<1x16x2x2xf32>, tensor<1x16x2x2xf32>, tensor<1x16x2x2xf32>) -> tensor<1x48x2x2xf32>
  func.return %y : tensor<1x48x2x2xf32>
}
