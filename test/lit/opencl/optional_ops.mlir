// RUN: %roundtrip

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [64] {
  %shared = opencl.array 512 : !opencl.buffer<f32, local>
  %one = opencl.constant 1 : i32
  %words = opencl.constant 0 : vector<4xi32>
  %zeros = opencl.constant 0.0 : vector<8xf32>
  %sums = opencl.matrix f16 %zeros, %words, %words, %shared : vector<8xf32>
  %other = opencl.shuffle %one, %one, %shared : i32
  %a = opencl.load %x[4] aligned : vector<4xui16>
  %b = opencl.read_image inside %image, %one, %one : vector<4xui16>
  %c = opencl.half_mad %a, %b, %a : vector<4xui16>
}

// CHECK:      %sums = opencl.matrix f16 %zeros, %words, %words, %shared : vector<8xf32>
// CHECK-NEXT: %other = opencl.shuffle %one, %one, %shared : i32
// CHECK-NEXT: %a = opencl.load %x[4] aligned : vector<4xui16>
// CHECK-NEXT: %b = opencl.read_image inside %image, %one, %one : vector<4xui16>
// CHECK-NEXT: %c = opencl.half_mad %a, %b, %a : vector<4xui16>
