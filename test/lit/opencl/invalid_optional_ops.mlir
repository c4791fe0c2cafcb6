// RUN: %diagnostics

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [64] {
  %shared = opencl.array 512 : !opencl.buffer<f32, local>
  %words = opencl.constant 0 : vector<4xi32>
  %zeros = opencl.constant 0.0 : vector<8xf32>
  // expected-error @+1 {{the kind must be f16, us or ss}}
  %y = opencl.matrix f32 %zeros, %words, %words, %shared : vector<8xf32>
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [64] {
  %shared = opencl.array 512 : !opencl.buffer<f32, local>
  %words = opencl.constant 0 : vector<4xi32>
  %zeros = opencl.constant 0.0 : vector<8xf32>
  // expected-error @+1 {{the sums must be vector<8xi32>}}
  %y = opencl.matrix us %zeros, %words, %words, %shared : vector<8xf32>
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [128] {
  %shared = opencl.array 512 : !opencl.buffer<f32, local>
  %words = opencl.constant 0 : vector<4xi32>
  %zeros = opencl.constant 0.0 : vector<8xf32>
  // expected-error @+1 {{the array needs 1024 elements}}
  %y = opencl.matrix f16 %zeros, %words, %words, %shared : vector<8xf32>
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [48] {
  %shared = opencl.array 512 : !opencl.buffer<f32, local>
  %words = opencl.constant 0 : vector<4xi32>
  %zeros = opencl.constant 0.0 : vector<8xf32>
  // expected-error @+1 {{one row of a multiple of 32 work-items}}
  %y = opencl.matrix f16 %zeros, %words, %words, %shared : vector<8xf32>
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [64] {
  %one = opencl.constant 1 : i32
  // expected-error @+1 {{the last operand must be a local array}}
  %y = opencl.shuffle %one, %one, %x : i32
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [64] {
  %shared = opencl.array 512 : !opencl.buffer<f32, local>
  %one = opencl.constant 1 : i32
  %words = opencl.constant 0 : vector<4xi32>
  // expected-error @+1 {{a shuffle moves an f32 or an i32}}
  %y = opencl.shuffle %words, %one, %shared : vector<4xi32>
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [64] {
  %shared = opencl.array 512 : !opencl.buffer<f32, local>
  %one = opencl.constant 3 : i32
  // expected-error @+1 {{the mask must be a constant power of two}}
  %y = opencl.shuffle %one, %one, %shared : i32
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f16, read>) work_group [64] {
  %words = opencl.constant 0 : vector<4xi32>
  // expected-error @+1 {{all must be ui16, and alike}}
  %y = opencl.half_mad %words, %words, %words : vector<4xi32>
}

// -----

opencl.kernel @k(%x: !opencl.buffer<f16, read>, %image: !opencl.image<f32, read>) work_group [64] {
  %one = opencl.constant 1 : i32
  // expected-error @+1 {{a texel is four f32, or four halves as ui16}}
  %y = opencl.read_image %image, %one, %one : vector<4xui16>
}
