// RUN: %roundtrip

opencl.kernel @values(%out: !opencl.buffer<f32, write>) work_group [8, 2] {
  %id = opencl.id local[1] : i32
  %least = opencl.constant -2147483648 : i32
  %all = opencl.constant 18446744073709551615 : ui64
  %yes = opencl.constant true : vector<4xi1>
  %tiny = opencl.constant 1.0e-07 : f32
  %zero = opencl.constant -0.0 : f64
  %low = opencl.constant -inf : vector<4xf32>
  %nan = opencl.constant nan : f32
  %row = opencl.index div %id, %least : i32
  %x = opencl.cast %row : f32
  %xs = opencl.broadcast %x : vector<4xf32>
  %chosen = opencl.apply select %yes, %xs, %low : vector<4xf32>
  %half = opencl.extract %chosen[2] : vector<2xf32>
  %joined = opencl.pack %half, %tiny, %nan : vector<4xf32>
  %bits = opencl.encode bf16 %joined : vector<4xui16>
  %value = opencl.decode f16 %bits : vector<4xf32>
  %word = opencl.bitcast %value : vector<4xi32>
}

// CHECK:      opencl.kernel @values(%out: !opencl.buffer<f32, write>) work_group [8, 2] {
// CHECK-NEXT:   %id = opencl.id local[1] : i32
// CHECK-NEXT:   %least = opencl.constant -2147483648 : i32
// CHECK-NEXT:   %all = opencl.constant 18446744073709551615 : ui64
// CHECK-NEXT:   %yes = opencl.constant true : vector<4xi1>
// CHECK-NEXT:   %tiny = opencl.constant 1.0e-07 : f32
// CHECK-NEXT:   %zero = opencl.constant -0.0 : f64
// CHECK-NEXT:   %low = opencl.constant -inf : vector<4xf32>
// CHECK-NEXT:   %nan = opencl.constant nan : f32
// CHECK-NEXT:   %row = opencl.index div %id, %least : i32
// CHECK-NEXT:   %x = opencl.cast %row : f32
// CHECK-NEXT:   %xs = opencl.broadcast %x : vector<4xf32>
// CHECK-NEXT:   %chosen = opencl.apply select %yes, %xs, %low : vector<4xf32>
// CHECK-NEXT:   %half = opencl.extract %chosen[2] : vector<2xf32>
// CHECK-NEXT:   %joined = opencl.pack %half, %tiny, %nan : vector<4xf32>
// CHECK-NEXT:   %bits = opencl.encode bf16 %joined : vector<4xui16>
// CHECK-NEXT:   %value = opencl.decode f16 %bits : vector<4xf32>
// CHECK-NEXT:   %word = opencl.bitcast %value : vector<4xi32>

opencl.kernel @memory(%in: !opencl.buffer<f16, read>, %source: !opencl.image<f16, read>, %sink: !opencl.image<f32, write>) work_group [4] {
  %i = opencl.id global[0] : i32
  %tile = opencl.array 64 : !opencl.buffer<f32, local>
  %row = opencl.advance %in, %i : !opencl.buffer<f16, read>
  opencl.prefetch %row[256]
  %x = opencl.load %row[%i + -4] aligned : vector<4xf32>
  opencl.store %tile[%i], %x
  opencl.barrier
  %known = opencl.read_image inside %source, %i, %i : vector<4xf32>
  %texel = opencl.read_image %source, %i, %i : vector<4xf32>
  opencl.store %tile[8] aligned, %texel
  opencl.barrier global
  opencl.write_image %sink, %i, %i, %texel
}

// CHECK:      opencl.kernel @memory(%in: !opencl.buffer<f16, read>, %source: !opencl.image<f16, read>, %sink: !opencl.image<f32, write>)
// CHECK:        %tile = opencl.array 64 : !opencl.buffer<f32, local>
// CHECK-NEXT:   %row = opencl.advance %in, %i : !opencl.buffer<f16, read>
// CHECK-NEXT:   opencl.prefetch %row[256]
// CHECK-NEXT:   %x = opencl.load %row[%i + -4] aligned : vector<4xf32>
// CHECK-NEXT:   opencl.store %tile[%i], %x
// CHECK-NEXT:   opencl.barrier
// CHECK-NEXT:   %known = opencl.read_image inside %source, %i, %i : vector<4xf32>
// CHECK-NEXT:   %texel = opencl.read_image %source, %i, %i : vector<4xf32>
// CHECK-NEXT:   opencl.store %tile[8] aligned, %texel
// CHECK-NEXT:   opencl.barrier global
// CHECK-NEXT:   opencl.write_image %sink, %i, %i, %texel

opencl.kernel @words(%in: !opencl.buffer<ui8, read>, %out: !opencl.buffer<i32, write>) work_group [1] {
  %words = opencl.words %in : !opencl.buffer<i32, read>
  %x = opencl.load %words[0] : vector<4xi32>
  %y = opencl.apply dot4_us %x, %x : vector<4xi32>
  opencl.store %out[0], %y
}

// CHECK:      opencl.kernel @words(
// CHECK-NEXT:   %words = opencl.words %in : !opencl.buffer<i32, read>
// CHECK-NEXT:   %x = opencl.load %words[0] : vector<4xi32>
// CHECK-NEXT:   %y = opencl.apply dot4_us %x, %x : vector<4xi32>
