// RUN: clml-opt %s -p graph-keep-bytes | filecheck %s

// The bias is a whole number of steps of the sums, so it joins them. One factor requantises.
// CHECK-LABEL: @conv
// CHECK:      %[[BIAS:.*]] = graph.constant [8, -4] : tensor<2xi32>
// CHECK-NEXT: %[[SUMS:.*]] = graph.integer_conv %x, %w, %zero, %none, %[[BIAS]] {{.*}} from "x", "w", "conv"
// CHECK:      %[[FACTOR:.*]] = graph.constant [0.25, 0.5] : tensor<2x1xf32>
// CHECK:      graph.dequantize %[[SUMS]], %[[FACTOR]]
// CHECK:      graph.quantize
func.func @conv(%x: tensor<1x4x6xui8>) -> tensor<1x2x5xui8> {
  %scale = graph.constant [0.5] : tensor<f32>
  %zero = graph.constant [3] : tensor<ui8>
  %none = graph.constant [0] : tensor<i8>
  %w = graph.constant [7] : tensor<2x4x2xi8>
  %scales = graph.constant [0.25, 0.5] : tensor<2x1x1xf32>
  %bias = graph.constant [1.0, -1.0] : tensor<2xf32>
  %a = graph.dequantize %x, %scale, %zero : (tensor<1x4x6xui8>, tensor<f32>, tensor<ui8>) -> tensor<1x4x6xf32> from "x"
  %b = graph.dequantize %w, %scales, %none : (tensor<2x4x2xi8>, tensor<2x1x1xf32>, tensor<i8>) -> tensor<2x4x2xf32> from "w"
  %c = graph.conv %a, %b, %bias strides [1] dilations [1] pads_low [0] pads_high [0] groups 1 : (tensor<1x4x6xf32>, tensor<2x4x2xf32>, tensor<2xf32>) -> tensor<1x2x5xf32> from "conv"
  %y = graph.quantize %c, %scale, %zero : (tensor<1x2x5xf32>, tensor<f32>, tensor<ui8>) -> tensor<1x2x5xui8>
  func.return %y : tensor<1x2x5xui8>
}

// A scale can leave a sum only if it is the same for all the terms.
// CHECK-LABEL: @matmul
// CHECK: graph.integer_matmul %x, %w, %zero, %zero
// CHECK: graph.matmul %a, %by_term
func.func @matmul(%x: tensor<3x2xi8>, %w: tensor<2x2xi8>, %columns: tensor<2xf32>, %terms: tensor<2x1xf32>, %zero: tensor<i8>) -> (tensor<3x2xf32>, tensor<3x2xf32>) {
  %scale = graph.constant [0.5] : tensor<f32>
  %a = graph.dequantize %x, %scale, %zero : (tensor<3x2xi8>, tensor<f32>, tensor<i8>) -> tensor<3x2xf32>
  %by_column = graph.dequantize %w, %columns, %zero : (tensor<2x2xi8>, tensor<2xf32>, tensor<i8>) -> tensor<2x2xf32>
  %by_term = graph.dequantize %w, %terms, %zero : (tensor<2x2xi8>, tensor<2x1xf32>, tensor<i8>) -> tensor<2x2xf32>
  %0 = graph.matmul %a, %by_column : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %1 = graph.matmul %a, %by_term : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  func.return %0, %1 : tensor<3x2xf32>, tensor<3x2xf32>
}

// CHECK-LABEL: @movement
// CHECK:      %[[POOLED:.*]] = graph.pool max %x
// CHECK:      %[[PADDED:.*]] = graph.pad constant %[[POOLED]], %zero
// CHECK-NEXT: %[[MOVED:.*]] = graph.transpose %[[PADDED]]
// CHECK-NEXT: func.return %[[MOVED]]
func.func @movement(%x: tensor<1x2x4xui8>) -> tensor<1x3x2xui8> {
  %scale = graph.constant [0.5] : tensor<f32>
  %zero = graph.constant [3] : tensor<ui8>
  %fill = graph.constant [0.0] : tensor<f32>
  %a = graph.dequantize %x, %scale, %zero : (tensor<1x2x4xui8>, tensor<f32>, tensor<ui8>) -> tensor<1x2x4xf32>
  %b = graph.pool max %a window [2] strides [2] dilations [1] pads_low [0] pads_high [0] count_pads false : (tensor<1x2x4xf32>) -> tensor<1x2x2xf32>
  %c = graph.pad constant %b, %fill low [0, 0, 1] high [0, 0, 0] : (tensor<1x2x2xf32>, tensor<f32>) -> tensor<1x2x3xf32>
  %d = graph.transpose %c perm [0, 2, 1] : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %y = graph.quantize %d, %scale, %zero : (tensor<1x3x2xf32>, tensor<f32>, tensor<ui8>) -> tensor<1x3x2xui8>
  func.return %y : tensor<1x3x2xui8>
}

// A negative scale reverses the order of the codes, and signed codes saturate elsewhere.
// CHECK-LABEL: @left_alone
// CHECK: graph.pool max %a
// CHECK: graph.quantize %b
func.func @left_alone(%x: tensor<1x2x4xui8>) -> (tensor<1x2x2xf32>, tensor<1x2x4xi8>) {
  %scale = graph.constant [0.5] : tensor<f32>
  %negative = graph.constant [-0.5] : tensor<f32>
  %zero = graph.constant [3] : tensor<ui8>
  %signed = graph.constant [3] : tensor<i8>
  %a = graph.dequantize %x, %negative, %zero : (tensor<1x2x4xui8>, tensor<f32>, tensor<ui8>) -> tensor<1x2x4xf32>
  %0 = graph.pool max %a window [2] strides [2] dilations [1] pads_low [0] pads_high [0] count_pads false : (tensor<1x2x4xf32>) -> tensor<1x2x2xf32>
  %b = graph.dequantize %x, %scale, %zero : (tensor<1x2x4xui8>, tensor<f32>, tensor<ui8>) -> tensor<1x2x4xf32>
  %1 = graph.quantize %b, %scale, %signed : (tensor<1x2x4xf32>, tensor<f32>, tensor<i8>) -> tensor<1x2x4xi8>
  func.return %0, %1 : tensor<1x2x2xf32>, tensor<1x2x4xi8>
}
