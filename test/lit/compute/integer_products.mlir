// RUN: clml-opt %s -p 'device-set-target{target=cpu-avx512},convert-graph-to-compute,compute-fuse' | filecheck %s

// The product, its requantisation, a residual add and the next quantiser are one kernel of bytes.
// CHECK:     compute.kernel(%x,
// CHECK-NOT: f32>
// CHECK:     out0 : tensor<8x32xui8>
// CHECK:     word(in0[d0, k * 4 + byte])
// CHECK:     dot4_us
// CHECK-NOT: compute.kernel
func.func @main(%x: tensor<8x32xui8>) -> tensor<8x32xui8> {
  %w = graph.constant [100] : tensor<32x32xi8>
  %scale = graph.constant [0.5] : tensor<f32>
  %zero = graph.constant [3] : tensor<ui8>
  %none = graph.constant [0] : tensor<i8>
  %origin = graph.constant [0] : tensor<i32>
  %sums = graph.integer_matmul %x, %w, %zero, %none : (tensor<8x32xui8>, tensor<32x32xi8>, tensor<ui8>, tensor<i8>) -> tensor<8x32xi32>
  %real = graph.dequantize %sums, %scale, %origin : (tensor<8x32xi32>, tensor<f32>, tensor<i32>) -> tensor<8x32xf32>
  %codes = graph.quantize %real, %scale, %zero : (tensor<8x32xf32>, tensor<f32>, tensor<ui8>) -> tensor<8x32xui8>
  %a = graph.dequantize %codes, %scale, %zero : (tensor<8x32xui8>, tensor<f32>, tensor<ui8>) -> tensor<8x32xf32>
  %b = graph.dequantize %x, %scale, %zero : (tensor<8x32xui8>, tensor<f32>, tensor<ui8>) -> tensor<8x32xf32>
  %sum = graph.elementwise add %a, %b : (tensor<8x32xf32>, tensor<8x32xf32>) -> tensor<8x32xf32>
  %y = graph.quantize %sum, %scale, %zero : (tensor<8x32xf32>, tensor<f32>, tensor<ui8>) -> tensor<8x32xui8>
  func.return %y : tensor<8x32xui8>
}
