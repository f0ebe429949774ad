var S=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var G=600,xe=15e3,ve=3e3,we=4,L="no longer live: the kernel has stopped or restarted",P=class{dead;#s;#i;#t=Math.random().toString(36).slice(2);#n=new Map;#o=0;constructor(e,t){this.#s=e;let o=e.widget_manager?.kernel??void 0;this.#i=o;let i=new AbortController;this.dead=i.signal;let a=()=>{i.abort();for(let s of this.#n.values())s({error:{kind:"dead",message:L}})},r=()=>{(o?.isDisposed||/restarting|dead/.test(o?.status??""))&&a()};e.on("msg:custom",s=>this.#n.get(s.id??s.welcome??"")?.(s)),e.on("comm_live_update",a);for(let s of[o?.statusChanged,o?.disposed])s?.connect(r),t.addEventListener("abort",()=>s?.disconnect(r))}get#e(){return this.#i?.status==="busy"}greet(){return new Promise(e=>{let t=0,o=()=>{t>0&&this.#e||(++t===we&&clearInterval(i),this.#s.send({hello:this.#t}))},i=setInterval(o,ve);this.#n.set(this.#t,()=>{clearInterval(i),this.#n.delete(this.#t),e()}),o()})}link(e,t=Promise.resolve()){return{request:(o,i={},a)=>this.#l({view:e,method:o,params:i},t,a)}}#l(e,t,o){if(this.dead.aborted)return Promise.reject(new S("dead",L));let i=`${this.#t}-${++this.#o}`;return new Promise((a,r)=>{let s=0,c=setInterval(()=>{o?.(this.#e?"waiting: the kernel is busy":"waiting for the kernel"),s=this.#e?0:s+G,!(s<xe)&&l({error:{kind:"silent",message:"the kernel is not answering"}})},G),l=({result:d,error:f})=>{clearInterval(c),this.#n.delete(i),f?r(new S(f.kind,f.message)):a(d)};this.#n.set(i,l),t.then(()=>this.#n.has(i)&&this.#s.send({id:i,...e}))})}};function F(n,e,t,o){let i=n.greet(),a=new WeakSet,r=new WeakMap,s=new Set,c=new IntersectionObserver(m=>{for(let{target:h,isIntersecting:y}of m){let g=/\bnbt-view-(\d+)/.exec(h.className)?.[1];if(!(!y||!g||r.has(h))){c.unobserve(h),r.set(h,t(h,n.link(g,i)));for(let v of s)v.deref()||s.delete(v);s.add(new WeakRef(h))}}},{rootMargin:"200px"}),l=document.getElementsByClassName(e),d=()=>{for(let m of l)a.has(m)||c.observe(m),a.add(m)},f=0,p=new MutationObserver(()=>{f||=window.setTimeout(()=>{f=0,d()},30)});p.observe(document.body,{childList:!0,subtree:!0}),d();let b=m=>{clearTimeout(f),p.disconnect(),c.disconnect();for(let h of s){let y=h.deref();y&&r.get(y)?.stop(m)}s.clear()};n.dead.addEventListener("abort",()=>b(L)),o.addEventListener("abort",()=>b())}function U(n,e,t,o){e.innerHTML=t;let i=e.firstElementChild;if(i.style.color="var(--jp-content-font-color1, inherit)",!i.classList.contains("nbt-can-live"))return;let a=o(i,n.link("")),r=new AbortController;return n.dead.addEventListener("abort",()=>a.stop(L),{signal:r.signal}),()=>{r.abort(),a.stop()}}var Y=`.row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 10px;
}

.small {
  font-size: 11px;
  line-height: 16px;
}

.muted {
  opacity: 0.65;
}

.warning {
  color: #b47300;
}

code {
  font:
    11px / 16px Menlo,
    Consolas,
    monospace;
}

.beside {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

slot[name="drawing"] {
  display: block;
  min-width: 0;
  margin-top: 9px;
}

.slice > .row {
  max-width: 400px;
  margin-bottom: 3px;
  gap: 3px 5px;
}

.pane {
  position: relative;
  display: flex;
  gap: 5px;
  margin: 2px 0;
}

.scale {
  display: flex;
  gap: 5px;
}

/* The pane grows as it zooms, and its scale with it. */
.scale > * {
  min-height: 100%;
}

canvas {
  flex: none;
  cursor: crosshair;
  outline-offset: 1px;
  user-select: none;
}

canvas.zoomed {
  touch-action: none;
}

canvas.zoomed:active {
  cursor: grabbing;
}

canvas.outdated {
  opacity: 0.35;
  transition: opacity 0.1s 0.4s;
}

.readout {
  position: absolute;
  z-index: 1;
  transform: translateY(calc(-100% - 4px));
  padding: 3px 8px;
  border: 1px solid rgba(128, 128, 128, 0.4);
  border-radius: 6px;
  background: var(--jp-layout-color1, Canvas);
  box-shadow: 0 2px 6px rgba(0, 0, 0, 0.15);
  font-size: 11px;
  line-height: 16px;
  white-space: nowrap;
  pointer-events: none;
}

.readout code {
  font-size: 12px;
}

.readout div {
  opacity: 0.65;
}

button,
.stepper {
  padding: 0 7px;
  border: 1px solid rgba(128, 128, 128, 0.35);
  border-radius: 5px;
  background: none;
  color: inherit;
  font: inherit;
  font-size: 12px;
  line-height: 17px;
}

button {
  cursor: pointer;
}

button:hover {
  background: rgba(128, 128, 128, 0.15);
}

button:disabled {
  opacity: 0.5;
}

.stepper {
  display: inline-flex;
  align-items: center;
  padding-right: 1px;
}

.stepper button {
  padding: 0 4px;
  border: 0;
}

input {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  font-weight: 600;
  text-align: center;
  appearance: textfield;
}

input::-webkit-inner-spin-button {
  appearance: none;
}

.zoom {
  display: inline-flex;
  gap: 3px;
  opacity: 0.5;
  transition: opacity 0.15s;
}

.zoom button {
  font-size: 11px;
  line-height: 14px;
}

.zoom:focus-within,
.zoom:hover {
  opacity: 1;
}

progress {
  width: 120px;
  accent-color: #5b8fc9;
}

:is(div, span, code, slot, progress)[hidden] {
  display: none;
}
`;function u(n,e={},...t){let o=document.createElement(n);for(let[i,a]of Object.entries(e))o.setAttribute(i,a);return o.append(...t),o}function w(n,e,t){let o=u("button",{type:"button","aria-label":e,title:e},n);return o.addEventListener("click",t),o}function I(n){let e=n.shiftKey&&n.key==="Enter";return n.ctrlKey||n.metaKey||n.altKey||e}function T(n,e,t){Object.assign(n,{role:"button",tabIndex:0,title:e}),n.style.cursor="pointer",n.addEventListener("click",t),n.addEventListener("keydown",o=>{I(o)||o.key!=="Enter"&&o.key!==" "||(o.preventDefault(),o.stopPropagation(),t())})}var A;function M(n,...e){A||(A=new CSSStyleSheet,A.replaceSync(Y));let t=n.attachShadow({mode:"open"});return t.adoptedStyleSheets=[A],t.append(...e),t.addEventListener("keydown",o=>{let i=o;!I(i)&&i.key!=="Escape"&&i.stopPropagation()}),n}function Se(n="",e=""){return typeof n=="number"&&typeof e=="number"?n-e:String(n).localeCompare(String(e),void 0,{numeric:!0})}function X(n,e,t,o){let i=[...n.querySelectorAll(".nbt-sort")],a=[...n.querySelectorAll(".nbt-row")].map((l,d)=>({row:l,keys:e[d]})),r=u("span",{"aria-hidden":"true"}),s=()=>t.get(o),c=()=>{let l=s();if(!l)return;let{column:d,descending:f}=l;a.sort((p,b)=>Se(p.keys?.[d],b.keys?.[d])*(f?-1:1)),n.append(...a.map(({row:p})=>p)),r.textContent=f?" \u25BE":" \u25B4",i[d]?.append(r)};i.forEach((l,d)=>{T(l,`sort by ${l.textContent}`,()=>{let f=s(),p=typeof e[0]?.[d]=="number",b=f?.column===d?!f.descending:p;t.set(o,{column:d,descending:b}),c()})}),c()}function J(n,e){let t=w("refresh","refresh",async()=>{t.disabled=!0,n.choices.set("refreshed",!0),await n.reopen("refresh"),t.disabled=!1}),o=M(u("span",{style:"margin-left:auto"}),t);n.card.querySelector(".nbt-head")?.append(o),n.choices.delete("refreshed")&&t.focus({preventScroll:!0}),n.card.querySelectorAll(".nbt-table").forEach((i,a)=>{X(i,e.tables[a]??[],n.choices,`sort ${a}`)})}function z(n,e,t){let o=u("input",{type:"number",min:"0",max:String(e-1),"aria-label":n,style:`width:${String(e-1).length+.4}ch`}),i=-1,a=l=>t((i+l+e)%e),r=()=>Math.max(0,Math.min(e-1,Math.round(o.valueAsNumber)));return o.addEventListener("input",()=>{o.value&&(o.validity.valid||(o.value=String(r())),t(r()))}),o.addEventListener("blur",()=>{o.value=String(i)}),{element:u("span",{class:"stepper"},u("span",{class:"muted"},n),w("\u25C2",`previous on ${n}`,()=>a(-1)),o,w("\u25B8",`next on ${n}`,()=>a(1))),show:l=>{l!==i&&(o.value=String(l)),i=l}}}function Q(n){let e=u("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,o=a=>{t=a?Symbol():void 0,e.hidden=!a,i.textContent=i.ariaLabel=i.title=a?"stop":"read all"},i=w("read all","read all",async()=>{o(!t);let a=t;for(let r=!0;a&&t===a;r=!1){let s=await n.ask("finish",{restart:r});if(!s)return o(!1);if(e.value=s.progress,s.done)return n.reopen()}});return u("span",{class:"row"},i,e)}function V(n){let e=new Map;for(let t of n.card.querySelectorAll("details")){let o=/\bnbt-child-(\w+)/.exec(t.className)?.[1];if(!o)continue;let i,a=()=>(t.open=!0,t.style.flexBasis="100%",i??=n.child(t.lastElementChild,o),i);t.addEventListener("toggle",()=>{t.open?a():t.style.flexBasis=""}),t.open&&a(),e.set(o,a)}return e}function Z(n,e){let t=u("div",{class:"nbt-opened"}),o=u("div"),i,a=()=>{i?.child.stop(),i=void 0,t.remove()},r=l=>(i?.number!==l&&(i={number:l,child:n.child(o,String(l))}),s.show(l),t.isConnected||n.card.append(t),i.child),s=z("sequence",e,r),c=u("div",{class:"row"},s.element,w("close","close",a));return t.append(M(u("div",{style:"margin:6px 0 2px"}),c),o),r}var W=(n,e,t)=>Math.max(e,Math.min(t,n)),E=class{size;homePool;#s;#i;#t;scale;start=0;constructor(e,t,o,i,a){this.size=e,this.homePool=t,this.#s=o/(Math.ceil(e/t)*t),this.#i=a,this.#t=i,this.scale=this.homeScale}get homeScale(){return Math.min(this.#s,this.#t/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#t))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return W(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#t=e,this.zoom(t,0)}zoom(e,t){let o=this.start+t/this.scale;this.scale=W(e,this.homeScale,this.#i),this.moveTo(o-t/this.scale)}moveTo(e){this.start=W(e,0,Math.max(0,this.size-this.#t/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),o=this.pixels/this.scale,i=Math.floor(Math.max(0,this.start-o*e)/t),a=Math.ceil((this.start+o*(1+e))/t-1e-9);return{start:i*t,stop:Math.min(this.size,a*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},k=({start:n,stop:e,pool:t})=>Math.ceil((e-n)/t);var B=48;function ee(n,e){let t,o=!1,i=r=>{let{left:s,top:c}=n.getBoundingClientRect();return[r.clientX-s,r.clientY-c]};n.addEventListener("pointerdown",r=>{r.button===0&&(n.setPointerCapture(r.pointerId),t=i(r),o=!0)}),n.addEventListener("pointermove",r=>{let[s,c]=i(r);t&&(e.panBy(t[0]-s,t[1]-c),t=[s,c]),e.pointAt(t?void 0:[s,c])}),n.addEventListener("lostpointercapture",()=>{t=void 0}),n.addEventListener("pointerleave",()=>{o=!1,e.pointAt()}),n.addEventListener("dblclick",r=>{r.stopPropagation(),e.zoomBy(r.shiftKey?1/4:4,...i(r))}),n.addEventListener("wheel",r=>{if(!(o||r.ctrlKey||r.metaKey))return;r.preventDefault();let s=r.deltaY*(r.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,s))/60),...i(r))},{passive:!1});let a={ArrowLeft:()=>e.panBy(-B,0),ArrowRight:()=>e.panBy(B,0),ArrowUp:()=>e.panBy(0,-B),ArrowDown:()=>e.panBy(0,B),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};n.addEventListener("keydown",r=>{let s=I(r)?void 0:a[r.key];s&&(r.preventDefault(),r.stopPropagation(),s())})}function R(n){let e=!1,t=!1,o=async()=>{e=!0;try{do t=!1,await n();while(t)}finally{e=!1}};return()=>{e?t=!0:o()}}var te="#5b8fc9",ne=8,se="11px Menlo, Consolas, monospace",K=(n,e)=>e.scale>=30&&n.scale>=14;function D(n,e){return[n.toPixel(e.start),k(e)*e.pool*n.scale]}function H(n,e,t){return n.toPixel(e.start+(t+.5)*e.pool)}function ie(n,e,t,o){n.beginPath(),n.arc(e,t,7,0,2*Math.PI);for(let[i,a]of[[4,"#fff"],[2,o]])n.lineWidth=i,n.strokeStyle=a,n.stroke()}function Te(n,e,t){n.beginPath();for(let o=0;o<e+t;o+=6)n.moveTo(o,0),n.lineTo(o-t,t);n.lineWidth=.7,n.strokeStyle="#999",n.stroke()}function re(n,e,t,o){n.imageSmoothingEnabled=!1;for(let r of e){let[[s,c],[l,d]]=[D(t,r.rows),D(o,r.columns)];n.clearRect(l,s,d,c),n.drawImage(r.picture,l,s,d,c)}n.globalCompositeOperation="destination-over",e.length&&Te(n,o.pixels,t.pixels),n.globalCompositeOperation="source-over";let i=e.at(-1);if(!i)return;if(o.scale>=14&&t.scale>=14&&Le(n,t,o),K(t,o)){ke(n,i,t,o);return}let a=k(i.columns);for(let[r,s]of i.rings){let c=H(t,i.rows,Math.floor(r/a));ie(n,H(o,i.columns,r%a),c,s)}}function Le(n,e,t){n.fillStyle="rgba(255, 255, 255, 0.35)";for(let o=Math.floor(t.start)+1;t.toPixel(o)<t.pixels;o++)n.fillRect(Math.round(t.toPixel(o)),0,1,e.pixels);for(let o=Math.floor(e.start)+1;e.toPixel(o)<e.pixels;o++)n.fillRect(0,Math.round(e.toPixel(o)),t.pixels,1)}var oe=new WeakMap;function Ee(n){let e=oe.get(n);if(!e){let{naturalWidth:t,naturalHeight:o}=n.picture,i=new OffscreenCanvas(t,o).getContext("2d");i?.drawImage(n.picture,0,0),e=i?.getImageData(0,0,t,o).data??new Uint8ClampedArray,oe.set(n,e)}return e}function ke(n,e,t,o){if(!e.short)return;let[i,a]=[k(e.columns),Ee(e)];Object.assign(n,{font:se,textAlign:"center",textBaseline:"middle"}),e.short.forEach((r,s)=>{if(n.measureText(r).width>o.scale-2)return;let[c=0,l=0,d=0]=a.subarray(4*s,4*s+3);n.fillStyle=.3*c+.59*l+.11*d>140?"#111":"#fff";let f=H(t,e.rows,Math.floor(s/i));n.fillText(r,H(o,e.columns,s%i),f+.5)})}function ae(n,e,t,o,i){let{low:a=[],high:r=[]}=e,s=e.columns.pool*o.scale,c=p=>H(o,e.columns,p),l=(p=0)=>t-ne-p*(t-2*ne);n.imageSmoothingEnabled=!1,n.globalAlpha=s>8?.45:1;let[d,f]=D(o,e.columns);n.drawImage(e.picture,d,0,f,t),n.globalAlpha=1,Object.assign(n,{fillStyle:te,strokeStyle:te,lineJoin:"round",font:se}),n.lineWidth=s<3?1:1.5;for(let p=0;p<r.length;p++){let b=p;if(!((r[p]??-1)<0)){for(;(r[b+1]??-1)>=0;)b++;n.beginPath();for(let m=p;m<=b;m++)n.lineTo(c(m),l(r[m]));for(let m=b;m>=p;m--)n.lineTo(c(m),l(a[m]));n.fill(),n.stroke();for(let m=p;m<=b&&(s>=8||p===b);m++)n.beginPath(),n.arc(c(m),l(r[m]),2.2,0,2*Math.PI),n.fill();p=b}}Object.assign(n,{fillStyle:i,textAlign:"center",textBaseline:"middle"}),e.short?.forEach((p,b)=>{if(s<30||n.measureText(p).width>s-2)return;let m=(r[b]??-1)<0?.5:r[b]??0,h=((r[b-1]??m)+(r[b+1]??m))/2,y=m>.85||m>.15&&h>m;n.fillText(p,c(b),l(m)+(y?12:-11))});for(let[p,b]of s<30?e.rings:[]){let[m=-1,h=-1]=[a[p],r[p]];ie(n,c(p),l(h<0?.5:h>=1-m?h:m),b)}}function le(n,e,t,o){if(o.scale<5||t.scale<5)return;let[i,a]=[o.toPixel(e.column),t.toPixel(e.row)];for(let[r,s]of[[1.5,"#fff"],[.5,"#111"]])n.lineWidth=1,n.strokeStyle=s,n.strokeRect(i+r,a+r,o.scale-2*r,t.scale-2*r)}var Ce=n=>({start:n,stop:n.map(e=>e+1)}),N=class{element=u("div",{class:"readout",role:"tooltip",hidden:""});#s;#i;#t;#n="";constructor(e,t){this.#s=t,this.#i=R(async()=>{let o=this.#t,i=o&&await e.ask("probe",o);if(!i||o!==this.#t)return;let[a,r]=[t(o),i.index&&t(Ce(i.index))];if(!r)this.#o(a,i.text??"zoom in for values");else{let s=i.note??(r===a?"":`stands out in ${a}`);this.#o(`${r} = ${i.text}`,s)}})}show(e,t,o,i){let a=this.#s(e),r=`${a} ${t}`;this.element.hidden=!1,r!==this.#n&&(this.#n=r,this.#t=t===void 0?e:void 0,this.#o(t===void 0?a:`${a} = ${t}`,""),this.#t&&this.#i()),this.element.style.left=`${o}px`,this.element.style.top=`${i}px`,this.#e()}hide(){this.element.hidden=!0,this.#t=void 0,this.#n=""}#o(e,t){this.element.replaceChildren(u("code",{},e),...t?[u("div",{},t)]:[]),this.#e()}#e(){this.element.style.marginLeft="0";let e=this.element.getRootNode().host.getBoundingClientRect().right,t=this.element.getBoundingClientRect().right-e;this.element.style.marginLeft=`${-Math.max(0,t)}px`}};function q(n,e,t,o){return n?[o]:[...e,t,o]}async function ce(n,e,t,o){let i=t.leading.map(c=>({start:c,stop:c+1,pool:1})),a=q(e,i,t.rows,t.columns),r=await n.ask("tile",{start:a.map(c=>c.start),stop:a.map(c=>c.stop),pool:a.map(c=>c.pool),height:[o]});if(!r)return;let s=new Image;return s.src=r.image,await s.decode(),{...r,...t,picture:s}}function de({rows:n,columns:e},t,o){let i=(r,s)=>r>=s.start&&r<s.stop,a=(r,s)=>Math.floor((r-s.start)/s.pool);if(!(!i(t,n)||!i(o,e)))return a(t,n)*k(e)+a(o,e)}var me=25,He=64,Pe=175,ue=.3,Ae="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",O=class{element;caption=u("div");onChange=()=>{};drifted=!1;leading;#s=u("canvas",{tabindex:"0",role:"img","aria-label":Ae});#i=u("div",{class:"scale"});#t;#n;#o;#e;#l;#c;#d;#h;#m;#r;#u=!1;#f=0;constructor(e,t,o,i,a){let[r,s]=o.size,[c,l]=[d=>t.at(d)??1,d=>o.pool.at(d)??1];this.#n=t.length===1,this.#o=this.#n?new E(1,1,r,r,r):new E(c(-2),l(-2),r,Math.max(r,Pe),me),this.#e=new E(c(-1),l(-1),s,i,He),this.leading=t.slice(0,-2).fill(0),this.#t=new N(e,a),this.element=u("div",{class:"pane"},this.#s,this.#i,this.#t.element),this.#l=R(()=>this.#y(e)),ee(this.#s,this),e.card.addEventListener("pointerleave",()=>this.pointAt(),{signal:e.signal}),this.#a()}get atHome(){return this.#o.atHome&&this.#e.atHome}get visible(){let[e,t]=[this.#o,this.#e].map(o=>({start:o.indexAt(0),stop:o.atHome?o.size:o.indexAt(o.pixels-.5)+1}));return this.#g(e,t)}setWidth(e){this.#e.setRoom(e),this.#a()}setLeading(e){String(e)!==String(this.leading)&&(this.leading=e,this.#r=void 0,this.#a())}jumpTo(e){this.setLeading(e.slice(0,-2)),this.#r={row:e.at(-2)??0,column:e.at(-1)??0},this.#m=void 0,this.#u=!0;for(let t of[this.#o,this.#e])t.zoom(1/0,0);this.#o.centre(this.#r.row),this.#e.centre(this.#r.column),this.#a()}zoomBy(e,t=this.#e.pixels/2,o=this.#o.pixels/2){let[i,a]=[this.#o.scale,this.#e.scale],r=this.#n||i>=me,s=e*(r?a:Math.min(i,a));this.#o.zoom(s,o),this.#e.zoom(s,t),this.#a()}panBy(e,t){this.#o.moveTo(this.#o.start+t/this.#o.scale),this.#e.moveTo(this.#e.start+e/this.#e.scale),this.#a()}reset(){this.#r=void 0,this.zoomBy(0)}pointAt(e){this.#m=e,this.#u=!1,this.#p()}#g(e,t){let o=this.leading.map(i=>i+1);return{start:q(this.#n,this.leading,e.start,t.start),stop:q(this.#n,o,e.stop,t.stop)}}#b(e){return e?.leading===this.leading}async#y(e){let{atHome:t,leading:o}=this,i=t?this.#c:this.#d,[a,r]=[this.#o,this.#e],s=i&&a.isCoveredBy(i.rows)&&r.isCoveredBy(i.columns),c=K(a,r)&&!i?.short;if(e.signal.aborted||this.#b(i)&&s&&!c)return;let l={leading:o,rows:a.stretch(ue),columns:r.stretch(ue)},d=await ce(e,this.#n,l,a.pixels);d&&(t?this.#c=d:this.#d=d,this.drifted||=d.drifted,this.#p())}#a(){this.#l(),this.#p()}#p(){this.#f||=requestAnimationFrame(()=>{this.#f=0,this.#x(),this.onChange()})}#x(){let[e,t,o]=[this.#o,this.#e,this.#s],i=[this.#c,this.atHome?void 0:this.#d],a=i.filter(d=>this.#b(d)),r=a.length?a:i.filter(d=>d!==void 0).slice(-1),s=r.at(-1),c=s&&e.isCoveredBy(s.rows)&&t.isCoveredBy(s.columns);o.classList.toggle("outdated",!(a.length&&c)),o.classList.toggle("zoomed",!this.atHome),o.ariaBusy=String(!(a.length&&c)),o.width=Math.round(t.pixels*devicePixelRatio),o.height=Math.round(e.pixels*devicePixelRatio),o.style.width=`${t.pixels}px`,o.style.height=`${e.pixels}px`;let l=o.getContext("2d");!l||!s||(l.scale(devicePixelRatio,devicePixelRatio),this.#n?ae(l,s,e.pixels,t,getComputedStyle(o).color):re(l,r,e,t),s!==this.#h&&(this.#h=s,this.#i.innerHTML=s.scale,this.caption.innerHTML=s.caption),this.#v(l,a.length&&c?s:void 0))}#v(e,t){let[o,i,a]=[this.#o,this.#e,this.#m],r=a&&{row:o.indexAt(a[1]),column:i.indexAt(a[0])};for(let m of[this.#r,r])m&&!this.#n&&le(e,m,o,i);let s=r??(this.#u?this.#r:void 0),c=s&&t&&de(t,s.row,s.column),l=s?i.toPixel(s.column+1):-1,d=s?o.toPixel(s.row+.5):-1,f=r||l>0&&l<=i.pixels+1&&d>0&&d<=o.pixels;if(!s||!t||c===void 0||!f){this.#t.hide();return}let p=(m,h,{pool:y})=>{let g=m-m%y;return{start:g,stop:Math.min(h.size,g+y)}},b=this.#g(p(s.row,o,t.rows),p(s.column,i,t.columns));this.#t.show(b,t.exact?.[c],l+6,Math.min(d,o.pixels))}};function pe(n,e,{pool:t,columns:o,gap:i},a){let r=n.querySelector("img"),s=t.map((h,y)=>Math.ceil((e[y]??1)/h)),c=s.reduce((h,y)=>h*y,1),l=Math.ceil(c/o),[d,f]=["width","height"].map(h=>Number(r.getAttribute(h))),[p,b]=[(d+i)/o,(f+i)/l],m=u("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return n.append(m),Object.assign(n.style,{position:"relative",cursor:"pointer",width:"fit-content"}),r.addEventListener("click",h=>{let y=Math.floor(h.offsetX*d/r.clientWidth/p),g=Math.floor(h.offsetY*f/r.clientHeight/b)*o+y;if(g>=c)return;let v={start:e.map(()=>0),stop:[...e]};for(let x=s.length-1;x>=0;x--){let[C=1,_=1,ye=1]=[s[x],t[x],e[x]],j=g%C*_;[v.start[x],v.stop[x]]=[j,Math.min(ye,j+_)],g=Math.floor(g/C)}a(v)}),h=>{let y=h.reduce((v,x,C)=>v*(s[C]??1)+Math.floor(x/(t[C]??1)),0),g=(v,x)=>`${100*v/x}%`;Object.assign(m.style,{left:g(y%o*p,d),top:g(Math.floor(y/o)*b,f),width:g(p-i,d),height:g(b-i,f)})}}var Ie=576,ze=320,Be=80;function Re({shape:n,axes:e,rank:t}){return({start:o,stop:i})=>{let a=Array.from({length:t},()=>"0");return e.forEach((r,s)=>{let[c=0,l=0]=[o[s],i[s]];a[r]=l-c===1?`${c}`:l-c===n[s]?":":`${c}:${l}`}),`[${a.join(", ")}]`}}function he(n,e){let{card:t}=n,o=t.querySelector(":scope > .nbt-figure"),i=e.shape.length>2,a=Re(e),r=()=>{let g=o.clientWidth?o.clientWidth-Be:1/0;return Math.max(120,Math.min(i?ze:Ie,g))},s=new O(n,e.shape,e.home,r(),a),c=new ResizeObserver(()=>s.setWidth(r()));c.observe(o),n.signal.addEventListener("abort",()=>c.disconnect());let l=u("code",{class:"place"}),d=u("span",{class:"muted"}),f=u("span",{class:"zoom"},w("\u2212","zoom out",()=>s.zoomBy(1/3)),w("+","zoom in",()=>s.zoomBy(3)),w("fit","show the whole slice",()=>s.reset())),[p,b]=o.children;[p.slot,b.slot]=["drawing","caption"];let m=u("slot",{name:"caption"}),h=u("div",{class:"row small"},s.caption,l,d);t.firstElementChild?.append(M(u("span"),f));let y=g=>{};if(i){let g=Ne(n,e,s,p);y=g.show;let v=u("div",{class:"slice"},g.element,s.element),x=u("div",{class:"beside"},u("slot",{name:"drawing"}),v);h.prepend(u("span",{class:"muted"},"slice")),M(o,x,m,h)}else h.prepend(m),M(o,s.element,h);return s.onChange=()=>{y(s.leading);let g=!i&&s.atHome;m.hidden=!i&&!g,s.caption.hidden=l.hidden=g,l.textContent=a(s.visible),d.hidden=!e.current,d.className=s.drifted?"warning":"muted",d.textContent=s.drifted?"current values, changed since this card":g?"zoom shows current values":"current values"},s.onChange(),s}function Ne(n,e,t,o){let i=e.shape.slice(0,-2).map((l,d)=>z(`axis ${e.axes[d]}`,l,f=>{t.setLeading(t.leading.with(d,f)),c(t.leading)})),a=async l=>{if(t.setLeading(l.start.slice(0,-2)),e.panels.pool.every(p=>p===1))return;let d=t.leading,f=(await n.ask("probe",l))?.index;f&&t.leading===d&&t.setLeading(f.slice(0,-2))},r=o.querySelector(".nbt-picture"),s=pe(r,e.shape,e.panels,a),c=l=>{s(l);for(let[d,f]of i.entries())f.show(l[d]??0)};return{element:u("div",{class:"row"},...i.map(l=>l.element)),show:c}}function fe(n,e,t){let o=new WeakSet,i=async s=>{let c=/nbt-gap-(\d+)-(\d+)-(\d+)/.exec(s.className)?.slice(1).map(Number);if(o.has(s))return;o.add(s);let l=await n.ask("nodes",{nodes:c});if(o.delete(s),!l)return;let d=u("template");d.innerHTML=l.html,a(d.content),s.replaceWith(d.content)},a=s=>{for(let c of s.querySelectorAll(".nbt-gap"))T(c,"show more",()=>i(c));for(let c of s.querySelectorAll("[class^=nbt-sequence-]")){let l=Number(c.className.slice(13));T(c,"open this sequence",()=>t(l))}};a(e);let r=({target:s})=>{let c=s,l=c.querySelector(":scope > div > .nbt-gap:only-child");c.open&&l&&i(l)};e.addEventListener("toggle",r,!0)}function ge(n,e){let{card:t}=n,o=t.firstElementChild,i=e.picture&&he(n,e.picture),a=V(n),r=e.sequences?Z(n,e.sequences):void 0,s=t.querySelector(".nbt-tree");s&&r&&fe(n,s,r);let c=({children:[l,...d],index:f})=>{l===void 0?i?.jumpTo(f):/^\d+$/.test(l)?r?.(Number(l)).goTo({children:d,index:f}):a.get(l)?.().goTo({children:d,index:f})};return o.querySelectorAll(".nbt-finding").forEach((l,d)=>{let f=e.findings[d];f&&T(l,"jump to it",()=>c(f))}),e.unfinished&&o.append(M(u("span"),Q(n))),c}var be=Symbol.for("nbtensor.mounted");function $(n,e){n[be]?.stop();for(let m of n.querySelectorAll(".nbt-status"))m.remove();let t=n.innerHTML,o,i=!1,a,r=new Map,s=u("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),c=m=>{s.textContent=m,s.parentNode!==n&&n.append(s)},l=m=>{i||(i=!0,o?.abort(),o&&(n.innerHTML=t),n.classList.remove("nbt-live"),m?c(m):s.remove())},d=async(m,h)=>{let y=g=>!i&&(o||n.matches(":hover"))&&c(g);try{let g=await e.request(m,h,y);return i?void 0:(s.textContent="",g)}catch(g){if(!(g instanceof S))throw g;g.final?l(g.message):i||c(g.message);return}},f=(m,h)=>{let y=$(m,{request:(g,v={},x)=>e.request("child",{key:h,method:g,params:v},x)});return o?.signal.addEventListener("abort",()=>y.stop()),y},p=async(m="open")=>{let h=await d(m);if(!h)return;h.card&&(t=qe(h.card)),(o||h.card)&&(n.innerHTML=t),o?.abort(),o=new AbortController;let y={card:n,signal:o.signal,choices:r,ask:d,reopen:p,child:f};h.kind==="memory"?J(y,h):a=ge(y,h),n.classList.add("nbt-live")},b=p();return n[be]={stop:l},{stop:l,goTo:m=>{b.then(()=>a?.(m))}}}function qe(n){let e=u("template");return e.innerHTML=n,e.content.firstElementChild?.innerHTML??""}var Ut=()=>{let n;return{initialize({model:e}){let t=new AbortController;return n=new P(e,t.signal),e.get("_token")&&F(n,e.get("_token"),$,t.signal),()=>t.abort()},render({model:e,el:t}){return U(n,t,e.get("_card"),$)}}};export{Ut as default};
